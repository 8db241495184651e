"""Opens a TLS connection to a guest's RDP server. The browser does the rest, sign-in included."""

import asyncio
import ssl
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from bookables.errors import Unreachable
from bookables.services.remote.gateway import Visit

PORT = 3389
HANDSHAKE_SECONDS = 10

# These layouts are from MS-RDPBCGR 2.2.1.2. A TPKT header holds its version and the whole length.
_TPKT = struct.Struct(">BxH")
_TPKT_VERSION = 3
# An X.224 confirmation holds its code, and may go on to say which security the server has chosen.
_CONFIRMATION = struct.Struct("<xB5x")
_CONFIRMED = 0xD0
_NEGOTIATION = struct.Struct("<B3xI")
_NEGOTIATED = 2

# A guest signs its own certificate, so there is nothing to check it against. The gateway has
# already made sure that this is the desktop's address.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_TLS.check_hostname = False
_TLS.verify_mode = ssl.CERT_NONE


class NoAnswer(Unreachable):
    """The guest took the connection, and then said nothing or closed it."""


class NotRdp(Unreachable):
    """Something other than an RDP server answers on the port."""


class NoTls(Unreachable):
    """The server speaks RDP, but offers no encryption that the site and the browser can use."""


@dataclass(frozen=True)
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # The client needs the server's X.224 answer, and its certificate, to which NLA is bound.
    confirmation: bytes
    certificate: bytes


@asynccontextmanager
async def connect(visit: Visit, request: bytes) -> AsyncIterator[Connection]:
    """Sends the client's X.224 request to the guest, and starts TLS once the guest agrees."""
    reader, writer = await asyncio.open_connection(sock=await visit.connect(PORT))
    try:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                writer.write(request)
                confirmation = await _read_confirmation(reader)
                await writer.start_tls(_TLS)
        except ssl.SSLError as error:
            raise NoTls from error
        except (OSError, asyncio.IncompleteReadError) as error:
            raise NoAnswer from error
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        yield Connection(reader, writer, confirmation, certificate)
    finally:
        # Closing TLS politely would wait for a guest that may never answer.
        writer.transport.abort()


async def _read_confirmation(reader: asyncio.StreamReader) -> bytes:
    header = await reader.readexactly(_TPKT.size)
    version, length = _TPKT.unpack(header)
    without_negotiation = _TPKT.size + _CONFIRMATION.size
    if version != _TPKT_VERSION or length - without_negotiation not in (0, _NEGOTIATION.size):
        raise NotRdp
    body = await reader.readexactly(length - _TPKT.size)
    if _CONFIRMATION.unpack_from(body) != (_CONFIRMED,):
        raise NotRdp
    if length == without_negotiation:
        raise NoTls
    outcome, protocol = _NEGOTIATION.unpack_from(body, _CONFIRMATION.size)
    # Protocol 0 is RDP's own, obsolete encryption. All the others begin with TLS.
    if outcome != _NEGOTIATED or protocol == 0:
        raise NoTls
    return header + body


def split_packets(data: bytes) -> Iterator[bytes]:
    """Yields each TPKT packet at the start of the data by itself, and then whatever follows.

    IronRDP drops what arrives in one message with the last packet of the sign-in, and then cannot
    read the rest of the session. A busy site reads that packet and the first picture together.
    """
    while data[:2] == b"\3\0" and 4 < (length := int.from_bytes(data[2:4], "big")) < len(data):
        yield data[:length]
        data = data[length:]
    yield data
