"""The messages of RDCleanPath, with which IronRDP asks a relay to start TLS on its behalf.

A browser can open neither TCP nor TLS itself. Each message is one DER sequence.
"""

from http import HTTPStatus
from typing import Any

from pyasn1.codec.der import decoder, encoder
from pyasn1.error import PyAsn1Error
from pyasn1.type import char, namedtype, tag, univ

from bookables.errors import Invalid

VERSION = 3390
LARGEST_REQUEST = 4096
_GENERAL_ERROR = 1


def _sequence(**fields: tuple[int, Any]) -> Any:
    """Returns the type of a sequence whose fields are optional, and have these explicit tags."""

    def field(name: str, number: int, kind: Any) -> Any:
        explicit = tag.Tag(tag.tagClassContext, tag.tagFormatConstructed, number)
        return namedtype.OptionalNamedType(name, kind.subtype(explicitTag=explicit))

    types = [field(name, number, kind) for name, (number, kind) in fields.items()]
    return univ.Sequence(componentType=namedtype.NamedTypes(*types))


_MESSAGE = _sequence(
    version=(0, univ.Integer()),
    error=(1, _sequence(code=(0, univ.Integer()), http_status=(1, univ.Integer()))),
    destination=(2, char.UTF8String()),
    token=(3, char.UTF8String()),
    x224=(6, univ.OctetString()),
    certificates=(7, univ.SequenceOf(componentType=univ.OctetString())),
    address=(9, char.UTF8String()),
)


def read_request(data: bytes) -> bytes:
    """Returns the client's X.224 request. Its destination is ignored, as the site chooses that."""
    problem = Invalid({"request": "That is not an RDCleanPath request."})
    if len(data) > LARGEST_REQUEST:
        raise problem
    try:
        message, rest = decoder.decode(data, asn1Spec=_MESSAGE)
        if rest or int(message["version"]) != VERSION:
            raise problem
        return bytes(message["x224"])
    except PyAsn1Error:
        raise problem from None


def answer(x224: bytes, certificate: bytes, address: str) -> bytes:
    message = _MESSAGE.clone()
    message["version"], message["x224"], message["address"] = VERSION, x224, address
    message["certificates"].append(certificate)
    return bytes(encoder.encode(message))


def refusal(status: HTTPStatus) -> bytes:
    """Returns an error. It has room for an HTTP status, but for no text."""
    message = _MESSAGE.clone()
    message["version"] = VERSION
    message["error"]["code"], message["error"]["http_status"] = _GENERAL_ERROR, int(status)
    return bytes(encoder.encode(message))
