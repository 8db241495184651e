import io
import unicodedata
import zipfile

import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from bookables.errors import BadFile
from bookables.services.base import uploads
from bookables.services.base.tables import workbook_limits
from bookables.services.base.tables.reading import Layout, read_table

LAYOUT = Layout(["username"], ["name", "email"])
CLEAN = 'username,name\nu1,"Núñez, José"\nu2,Zoë Müller\n'
ROWS = [{"username": "u1", "name": "Núñez, José"}, {"username": "u2", "name": "Zoë Müller"}]


def workbook(*sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def repacked(data, change):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(saved, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return saved.getvalue()


def values(data, encoding=None):
    rows = read_table(data, LAYOUT, encoding).rows
    assert not any(row.problem for row in rows)
    return [row.values for row in rows]


CELLS = [["username", "name"], *(list(row.values()) for row in ROWS)]
SAVED_AS = {
    **{
        encoding: CLEAN.encode(encoding)
        for encoding in "utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 mac_roman cp850".split()  # noqa: SIM905
    },
    **{
        f"separated by {mark!r}": "\r\n".join(mark.join(row) for row in CELLS).encode()
        for mark in ";\t|"
    },
    "old Mac lines": CLEAN.replace("\n", "\r").encode(),
    "title and gaps": ('sep=,\nClass "B; 2027\n\n' + CLEAN.replace("\n", ",,\n\n,,\n")).encode(),
    "case and spaces": ' User Name , NAME\n u1\xa0, "Núñez,  José" \n\u200bu2 ,Zoë Müller'.encode(),
    "loose accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "two files joined": CLEAN.replace("u2", "\ufeffusername,name\nu2").encode(),
    "a title that begins like a bitmap": ("BME 101\n" + CLEAN).encode(),
    "a title full of quotes": ('a,"b",' + '"' * 5000 + "c\n" + CLEAN).encode(),
    "ended by Ctrl-Z": (CLEAN + "\x1a").encode(),
    "xlsx": workbook([["Notes"]], [["Class list"], [], *([None, *row] for row in CELLS)]),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(way):
    assert values(SAVED_AS[way]) == ROWS


def test_a_guessed_encoding_is_named_and_can_be_overruled():
    assert "Windows-1252" in read_table(CLEAN.encode("cp1252"), LAYOUT).notes[0]
    assert values(("username\n" + "жук").encode("cp1251"), "cp1251") == [{"username": "жук"}]


@pytest.mark.parametrize(
    ("encoding", "guess"),
    [
        *((f"utf-{form}", None) for form in ("8", "8-sig", "16", "16-le", "16-be", "32")),
        ("cp1252", "Windows-1252"),
        ("mac_roman", "Mac Roman"),
        ("cp850", "DOS code page 850"),
    ],
)
@pytest.mark.parametrize(
    "names",
    [
        ["Søren Kjærgaard", "Björn Löfgren"],
        ["Jürgen Weiß", "Günther Schäfer"],
        ["François Lefèvre", "Chloé Martin"],
        ["João Gonçalves", "Inês Araújo"],
    ],
)
def test_a_short_roster_is_read_in_each_listed_encoding(encoding, guess, names):
    text = "username,name\r\n" + "".join(f"u{n},{name}\r\n" for n, name in enumerate(names))
    sheet = read_table(text.encode(encoding), LAYOUT)

    assert [row.values["name"] for row in sheet.rows] == names
    note = f"The file is not UTF-8, so it was read as {guess}. Check “{names[0].split()[0]}”."
    assert sheet.notes == ([note] if guess else [])


@pytest.mark.parametrize(
    "data",
    [
        "username,name\nu1,Иванов\n".encode("cp1251"),
        "username,name\nu1,José\n".encode() + "u2,Renée\n".encode("cp1252"),
    ],
    ids=["unlisted", "mixed"],
)
def test_an_unlisted_or_mixed_encoding_gets_a_note_that_quotes_the_misread_word(data):
    sheet = read_table(data, LAYOUT)
    misread = sheet.rows[0].values["name"]

    assert misread not in ("Иванов", "José")
    assert sheet.notes[0].startswith("The file is not UTF-8, so it was read as")
    assert sheet.notes[0].endswith(f"Check “{misread}”.")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "mac_roman", "cp850"])
def test_an_accent_at_the_end_of_a_long_file_is_seen(encoding):
    text = "username,name\n" + "u1,Ann Smith\n" * 30_000 + "u2,José Núñez\n"
    assert values(text.encode(encoding))[-1]["name"] == "José Núñez"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrules_a_named_encoding(encoding):
    assert values(CLEAN.encode(encoding), "cp1250") == ROWS


@pytest.mark.parametrize(
    "header",
    ["username;name;Notes, if any", 'username,name,"a;b;c;d"', "username\tname\tTutor's note"],
)
def test_a_heading_may_hold_another_separator(header):
    row = header[len("username")].join(["u1", "Ada"])
    assert values(f"{header}\n{row}\n".encode()) == [{"username": "u1", "name": "Ada"}]


def test_student_numbers_keep_the_form_that_the_sheet_shows():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for value in ("username", 123, 20270001.0):
        book.active.append([value])
    book.active["A2"].number_format = "00000"
    book.save(saved)
    assert values(saved.getvalue()) == [{"username": "00123"}, {"username": "20270001"}]


def test_lines_are_the_file_s_own_and_a_stray_separator_spoils_only_its_row():
    rows = read_table(b'Title\n\nusername,name\nu1,"a\nb"\nu2,Doe, J\nu3,#N/A\nu4', LAYOUT).rows
    assert [(row.line, bool(row.problem)) for row in rows] == [
        *((4, False), (6, True), (7, True), (8, False))
    ]


FILLED_ROW = b"<row><c><v>1</v></c></row>"


def with_xml(before, xml):
    """Returns a workbook whose sheet has this XML in front of the first `before`."""
    return repacked(workbook(CELLS), lambda sheet: sheet.replace(before, xml + before, 1))


def with_one_long_text_in_every_row():
    saved, rows = io.BytesIO(), b'<row><c t="s"><v>0</v></c></row>' * 2000
    declared = (
        f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    )
    with (
        zipfile.ZipFile(io.BytesIO(with_xml(b"</sheetData>", rows))) as old,
        zipfile.ZipFile(saved, "w", 8) as new,
    ):
        for name in set(old.namelist()) - {"xl/sharedStrings.xml"}:
            new.writestr(name, old.read(name).replace(b"</Types>", declared.encode()))
        texts = f"<si><t>{'x' * 30_000}</t></si>"
        new.writestr("xl/sharedStrings.xml", f'<sst xmlns="{SHEET_MAIN_NS}">{texts}</sst>')
    return saved.getvalue()


REFUSED = {
    "A row has more than 16,384 cells": lambda: with_xml(b"</row>", b"<c/>" * 12_000_000),
    "more than 163,840 XML elements": lambda: with_xml(b"</c>", b"<x/>" * 200_000),
    "more than 500,000 styles, links": lambda: with_xml(b"<sheetData>", b"<x/>" * 500_001),
    "more than 255 sheets": lambda: workbook(CELLS, *[[]] * 255),
    "more than 50,000,000 characters": with_one_long_text_in_every_row,
    "Line 2: The row has more than 16,384 cells": lambda: b"username\nu1" + b"," * 20_000,
    "more than 2,000,000 lines": lambda: b"username" + b"\n" * 2_100_000,
    "is empty": lambda: b"\n",
    "needs a header with the column username": lambda: b"u1,Ada\n",
    "Line 1: The header names the column email twice": lambda: b"username,email,E-mail\n",
    "Line 3: A double quote is not closed": lambda: b'username,name\nu1,a\nu2,"b\nu3,c\n',
    "not a text file. It looks like application/pdf": lambda: (
        b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n\0\1\2"
    ),
    "old .xls": lambda: b"\xd0\xcf\x11\xe0" + bytes(100),
    "damaged": lambda: workbook(CELLS)[:-30],
    "both hold such a table": lambda: workbook(CELLS, CELLS),
    "more than 50,000 rows": lambda: b"username\n" + b"u\n" * 50_001,
    "more than 50,000 rows. Split": lambda: repacked(
        workbook(CELLS), lambda xml: xml.replace(b"</row>", b"</row>" + FILLED_ROW * 20_000)
    ),
    "unpacks to more than 50 MB": lambda: repacked(workbook(CELLS), lambda x: x + bytes(5 * 10**7)),
    "or it is damaged": lambda: repacked(
        workbook(CELLS), lambda xml: b'<!DOCTYPE x [<!ENTITY e "e">]>' + xml
    ),
    "larger than 10 MB": lambda: b"username\n" + b" " * 10**7,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(message):
    with pytest.raises(BadFile, match=message):
        read_table(uploads.read(io.BytesIO(REFUSED[message]())), LAYOUT)


def test_a_workbook_with_too_many_empty_cells_in_all_is_refused(monkeypatch):
    monkeypatch.setattr(workbook_limits, "MAX_CELLS", 1000)
    data = with_xml(b"</sheetData>", (b"<row>" + b"<c/>" * 100 + b"</row>") * 10)
    with pytest.raises(BadFile, match="more than 1,000 cells"):
        read_table(data, LAYOUT)


def test_a_row_that_is_formatted_to_excels_last_column_is_read():
    assert values(with_xml(b"</row>", b"<c/>" * 16_382)) == ROWS
