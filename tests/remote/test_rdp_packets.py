"""The last packet of an RDP sign-in must never share a WebSocket message with the first picture."""

import pytest

from bookables.services.remote.rdp import split_packets

CONTROL, FONT_MAP = b"\3\0\0\7abc", b"\3\0\1\4" + bytes(256)
PICTURE = b"\0\x08\3\0\0\5xy"


@pytest.mark.parametrize(
    "messages",
    [
        [CONTROL, FONT_MAP, PICTURE],
        [FONT_MAP],
        [CONTROL, FONT_MAP[:100]],
        [CONTROL, FONT_MAP[:3]],
        [PICTURE + CONTROL],
        [b"\3\0\0\0 has no length"],
    ],
)
def test_leading_packets_get_a_message_each_and_no_byte_is_lost(messages):
    assert list(split_packets(b"".join(messages))) == messages
