"""The form field in which a teacher or an admin lists people."""

from flask import request
from wtforms import TextAreaField

from bookables.services.people import list_files


class PeopleField(TextAreaField):
    """Usernames or addresses. A match of the search is a button, `pick`, that adds a line."""

    def process_formdata(self, valuelist: list[str]) -> None:
        # Browsers send other line ends than they were given, which must not count as an edit.
        lines = [*"".join(valuelist[:1]).splitlines(), *request.form.getlist("pick")]
        self.data = "\n".join(line for line in lines if line.strip())

    @property
    def entries(self) -> list[str]:
        return list(list_files.read_pasted(self.data or ""))
