"""The forms for users, passwords and rosters."""

from typing import Any

from flask_wtf.file import FileField, FileRequired
from wtforms import (
    BooleanField,
    PasswordField,
    SelectChoice,
    SelectField,
    TextAreaField,
)
from wtforms.validators import EqualTo

from bookables.core.i18n import lazy_gettext
from bookables.core.labels import label_of
from bookables.core.sharing import Role
from bookables.services.people.roster_import import Options
from bookables.services.people.users import UserDraft
from bookables.web.base.forms import REQUIRED, Form, TextField

ENCODINGS = {
    "": lazy_gettext("Work it out"),
    "cp1252": lazy_gettext("Western European (Windows-1252)"),
    "cp1250": lazy_gettext("Central European (Windows-1250)"),
    "cp1251": lazy_gettext("Cyrillic (Windows-1251)"),
    "cp1253": lazy_gettext("Greek (Windows-1253)"),
    "cp1254": lazy_gettext("Turkish (Windows-1254)"),
    "cp1257": lazy_gettext("Baltic (Windows-1257)"),
    "mac_roman": lazy_gettext("Mac Roman"),
    "cp932": lazy_gettext("Japanese (Shift JIS)"),
    "gb18030": lazy_gettext("Chinese, simplified (GB 18030)"),
    "cp950": lazy_gettext("Chinese, traditional (Big5)"),
    "cp949": lazy_gettext("Korean (EUC-KR)"),
}


class UserForm(Form):
    username = TextField(lazy_gettext("Username"), [REQUIRED])
    name = TextField(lazy_gettext("Full name"))
    email = TextField(lazy_gettext("E-mail address"))
    role = SelectField(
        lazy_gettext("Role"), description=lazy_gettext("A manager runs their own category.")
    )
    category = TextField(
        lazy_gettext("Category"),
        [REQUIRED],
        description=lazy_gettext("A new name makes a new category."),
    )
    groups = TextAreaField(
        lazy_gettext("Groups"),
        description=lazy_gettext("One a line. A new name makes a new group."),
    )
    invite = BooleanField(
        lazy_gettext("Mail them an invitation"),
        default=True,
        description=lazy_gettext("Otherwise, or with no address, you get a password to pass on."),
    )

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self.role.choices = [SelectChoice(role.value, label_of(role)) for role in reversed(Role)]

    def draft(self, username: str) -> UserDraft:
        groups = [line.strip() for line in (self.groups.data or "").splitlines() if line.strip()]
        role = Role(self.role.data)
        return UserDraft(
            username, self.name.data, self.email.data, role, self.category.data, groups
        )


class NewPasswordForm(Form):
    password = PasswordField(
        lazy_gettext("New password"),
        [REQUIRED],
        description=lazy_gettext("At least 10 characters."),
    )
    again = PasswordField(
        lazy_gettext("New password, again"), [EqualTo("password", lazy_gettext("The two differ."))]
    )


class NameForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])


class RosterForm(Form):
    file = FileField(
        lazy_gettext("File"),
        [FileRequired(lazy_gettext("Choose a file."))],
        description=lazy_gettext("CSV or xlsx, with up to 10 MB and 50,000 rows."),
    )
    encoding = SelectField(
        lazy_gettext("Encoding"),
        choices=[SelectChoice(*item) for item in ENCODINGS.items()],
        default="",
        description=lazy_gettext("Choose one only if the preview shows wrong letters."),
    )
    replace_groups = BooleanField(
        lazy_gettext("Replace people's groups"),
        description=lazy_gettext("Otherwise they keep the groups that they are in."),
    )
    campus = BooleanField(
        lazy_gettext("These people sign in through the campus"),
        description=lazy_gettext(
            "Each account goes to the first campus sign-in under its username."
        ),
    )

    def options(self) -> Options:
        return Options(self.encoding.data or None, self.replace_groups.data, self.campus.data)
