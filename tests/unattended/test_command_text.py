"""What a person types as a command, and what a guest prints."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bookables.core.command_text import normalize_command, plain_output


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("\ufeffcd a\r\nmake \\\r\n\tall\r\n", "cd a\nmake \\\n\tall"),
        ("one\rtwo", "one\ntwo"),
        (" \r\n", None),
        (None, None),
    ],
)
def test_a_command_gets_the_line_ends_of_a_shell(typed, stored):
    assert normalize_command(typed) == stored


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"\x1b[1;31mred\x1b(B\x1b[m \x1b]0;title\x07plain\n", "red plain\n"),
        (b" 10%\r 50%\r100%\r\ndone\r\n", "100%\ndone\n"),
        (b"\xb1\xff\x00\x08\xc3\xb1\t<b>", "\ufffd\ufffdñ\t<b>"),
        ("ok\u202edeliaf".encode(), "okdeliaf"),
    ],
)
def test_output_reads_as_it_would_in_a_terminal(printed, shown):
    assert plain_output(printed) == shown


@given(st.binary() | st.text().map(str.encode))
def test_any_output_becomes_text_that_a_database_takes(data):
    text = plain_output(data).replace("\n", "").replace("\t", "")
    assert not {"Cc", "Cf", "Cs"} & set(map(unicodedata.category, text))
