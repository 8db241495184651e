from flask_wtf.file import FileField, FileRequired
from wtforms import BooleanField, SelectChoice, SelectField, TextAreaField

from bookables.core.sharing import Role
from bookables.services.people.roster_import import Options
from bookables.services.people.users import UserDraft
from bookables.web.forms import REQUIRED, Form, TextField

ENCODINGS = {
    "": "Work it out",
    "cp1252": "Western European (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1257": "Baltic (Windows-1257)",
    "mac_roman": "Mac Roman",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese, simplified (GB 18030)",
    "cp950": "Chinese, traditional (Big5)",
    "cp949": "Korean (EUC-KR)",
}


class UserForm(Form):
    username = TextField("Username", [REQUIRED])
    name = TextField("Full name")
    email = TextField("E-mail address")
    role = SelectField(
        "Role",
        choices=[SelectChoice(role.value, role.capitalize()) for role in reversed(Role)],
        description="A manager runs their own category.",
    )
    category = TextField("Category", [REQUIRED], description="A new name makes a new category.")
    groups = TextAreaField("Groups", description="One a line. A new name makes a new group.")

    def draft(self, username: str) -> UserDraft:
        groups = [line.strip() for line in (self.groups.data or "").splitlines() if line.strip()]
        role = Role(self.role.data)
        return UserDraft(
            username, self.name.data, self.email.data, role, self.category.data, groups
        )


class NameForm(Form):
    name = TextField("Name", [REQUIRED])


class RosterForm(Form):
    file = FileField(
        "File",
        [FileRequired("Choose a file.")],
        description="CSV or xlsx, with up to 10 MB and 50,000 rows.",
    )
    encoding = SelectField(
        "Encoding",
        choices=[SelectChoice(*item) for item in ENCODINGS.items()],
        default="",
        description="Choose one only if the preview shows wrong letters.",
    )
    replace_groups = BooleanField(
        "Replace people's groups", description="Otherwise they keep the groups that they are in."
    )
    campus = BooleanField(
        "These people sign in through the campus",
        description="Each account goes to the first campus sign-in under its username.",
    )

    def options(self) -> Options:
        return Options(self.encoding.data or None, self.replace_groups.data, self.campus.data)
