"""The link that carries many connections between a site and a host's helper."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager

import pytest

from hypervisor.helper import verbs
from hypervisor.helper.link import WINDOW_BYTES, Link, LinkClosed
from hypervisor.helper.protocol import BadRequest, HelperError
from tests.support.threads import run_async

UUID = "0b9f2c52-8f0e-4a55-9c5e-3d1f6a7b8c9d"


class Ends:
    """Both ends of a link. The helper's end connects to sockets that the test holds."""

    async def start(self):
        self.guests = {}
        near, far = socket.socketpair()
        self.site = Link(*await asyncio.open_connection(sock=near))
        reader, self.helpers_stream = await asyncio.open_connection(sock=far)
        helper = Link(reader, self.helpers_stream, self._connect)
        self.running = [asyncio.create_task(link.run()) for link in (self.site, helper)]

    async def channel(self, name):
        """Returns the site's socket and the guest's."""
        return await self.site.open(name), self.guests[name]

    async def _connect(self, request):
        if request == b"refused":
            raise HelperError("Nothing listens.")
        if request == b"silent":
            await asyncio.Event().wait()
        ours, self.guests[request] = socket.socketpair()
        self.guests[request].setblocking(False)
        return ours


@asynccontextmanager
async def linked():
    ends = Ends()
    await ends.start()
    yield ends
    ends.helpers_stream.close()
    await asyncio.gather(*ends.running)


async def read_to_end(stream):
    data = bytearray()
    while part := await asyncio.get_running_loop().sock_recv(stream, 2**20):
        data += part
    return data


async def exchange(site, guest):
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(guest, b"x")
    assert await loop.sock_recv(site, 1) == b"x"


@pytest.mark.parametrize("direction", [1, -1], ids=["to the guest", "to the site"])
def test_a_reader_that_stops_holds_back_its_sender_and_nobody_else(direction):
    async def work():
        async with linked() as ends:
            sender, reader = (await ends.channel(b"slow"))[::direction]
            other, block, sent = await ends.channel(b"other"), os.urandom(2**16), bytearray()
            # Without a window, these rounds would put about 30 MB into the link's buffers.
            for _ in range(500):
                try:
                    sent += block[: sender.send(block)]
                except BlockingIOError:
                    await asyncio.sleep(0)
                await exchange(*other)
            assert WINDOW_BYTES <= len(sent) < 3 * WINDOW_BYTES
            sender.close()
            assert await read_to_end(reader) == sent

    run_async(work())


def test_a_refusal_gives_its_reason_and_a_silent_guest_delays_no_other():
    async def work():
        async with linked() as ends:
            silent = asyncio.create_task(ends.site.open(b"silent"))
            with pytest.raises(HelperError, match="Nothing listens"):
                await ends.site.open(b"refused")
            await exchange(*await ends.channel(b"other"))
        with pytest.raises(LinkClosed):
            await silent

    run_async(work())


def test_a_lost_link_closes_both_ends_of_its_channels():
    async def work():
        async with linked() as ends:
            site, guest = await ends.channel(b"open")
        assert (await read_to_end(site), await read_to_end(guest)) == (b"", b"")

    run_async(work())


@pytest.mark.parametrize(
    "request_", ["192.0.2.1 22", f"{UUID} 0", f"{UUID} 65536", f"{UUID} 22 x", "--help 22", ""]
)
def test_a_channel_can_name_only_a_domain_and_a_port(request_):
    assert verbs.parse_channel(f"{UUID} 22".encode()) == (UUID, 22)
    with pytest.raises(BadRequest):
        verbs.parse_channel(request_.encode())


@pytest.mark.parametrize("direction", [1, -1], ids=["the site first", "the guest first"])
def test_an_end_that_has_finished_sending_still_gets_the_answer(direction):
    async def work():
        async with linked() as ends:
            asking, answering = (await ends.channel(b"half"))[::direction]
            asking.send(b"question")
            asking.shutdown(socket.SHUT_WR)
            assert await read_to_end(answering) == b"question"
            reading, answer = asyncio.create_task(read_to_end(asking)), os.urandom(3 * WINDOW_BYTES)
            await asyncio.get_running_loop().sock_sendall(answering, answer)
            answering.close()
            assert await reading == answer

    run_async(work())


@pytest.mark.parametrize("half_first", [False, True], ids=["at once", "after a half-close"])
def test_closing_a_socket_frees_its_channel_though_the_guest_keeps_its_end_open(half_first):
    async def work():
        async with linked() as ends:
            site, guest = await ends.channel(b"stubborn")
            if half_first:
                site.shutdown(socket.SHUT_WR)
                assert await read_to_end(guest) == b""
            site.close()
            with pytest.raises(BrokenPipeError):
                for _ in range(3000):
                    guest.send(b"")
                    await asyncio.sleep(0.01)

    run_async(work())
