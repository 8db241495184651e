"""The forms for users, rosters and the campus's mail, LDAP and OpenID Connect servers."""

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
from bookables.core.sharing import Role
from bookables.services.people.roster_import import Options
from bookables.services.people.users import UserDraft
from bookables.web.base.formatting import format_words
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField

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
        self.role.choices = [
            SelectChoice(role.value, format_words(role)) for role in reversed(Role)
        ]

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


class ServerForm(Form):
    ca_certificate = TextAreaField(
        "Certificate authority",
        description="Only if Bookables does not already trust the server's. In PEM form.",
    )

    def values(self) -> dict[str, Any]:
        """Returns the settings to save. An empty secret is left out, so the stored one is kept."""
        values = {name: value for name, value in self.data.items() if name != "csrf_token"}
        values["ca_certificate"] = (values["ca_certificate"] or "").replace("\r", "").strip()
        return {name: value for name, value in values.items() if value or name != "secret"}


class MailForm(ServerForm):
    enabled = BooleanField("Send e-mail")
    host = TextField("SMTP server")
    port = NumberField("Port", [REQUIRED])
    security = SelectField(
        "Encryption",
        choices=[
            SelectChoice("starttls", "STARTTLS (usually port 587)"),
            SelectChoice("tls", "TLS (usually port 465)"),
            SelectChoice("none", "None"),
        ],
    )
    sender = TextField("Sender's address")
    username = TextField("Username", description="Empty if the server asks for none.")
    secret = PasswordField("Password")
    site_url = TextField("This site's address", description="For the links in each message.")


class LdapForm(ServerForm):
    enabled = BooleanField("Let people sign in with their directory password")
    url = TextField("Server", description="Such as ldaps://ldap.example.edu.")
    start_tls = BooleanField(
        "Use StartTLS with ldap://", description="Without it, passwords travel unencrypted."
    )
    bind_dn = TextField("Search account", description="Empty searches anonymously.")
    secret = PasswordField("Its password")
    people_base = TextField("Where people are", description="Such as ou=people,dc=example,dc=edu.")
    people_filter = TextField("Who may sign in", description="An LDAP filter.")
    groups_base = TextField("Where groups are", description="Empty relies on memberOf.")
    username_attribute = TextField(
        "Username attribute", description="In Active Directory, sAMAccountName."
    )
    id_attribute = TextField(
        "Stable id attribute",
        description="In Active Directory, objectGUID. Do not change it later.",
    )
    name_attribute = TextField("Name attribute")
    email_attribute = TextField("E-mail attribute")


class OidcForm(ServerForm):
    enabled = BooleanField("Let people sign in through the provider")
    issuer = TextField("Issuer", description="Such as https://login.example.edu/realms/campus.")
    label = TextField("Button", description="The words after “Sign in with”.")
    client_id = TextField("Client id")
    secret = PasswordField("Client secret")
    scopes = TextField("Scopes")
    username_claim = TextField("Username claim")
    groups_claim = TextField("Groups claim", description="A dot looks inside a claim.")


class LookUpForm(Form):
    person = TextField("Username", [REQUIRED])


class MappingForm(Form):
    directory_group = TextField(
        "Directory group",
        [REQUIRED],
        description="Its name or its distinguished name, in any letter case.",
    )
    role = SelectField(
        "Role",
        choices=[
            SelectChoice("", "Leave as it is"),
            *(SelectChoice(role.value, role.capitalize()) for role in reversed(Role)),
        ],
    )
    category = TextField("Category")
    group = TextField("Group")
