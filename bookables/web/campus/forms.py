from typing import Any

from flask_wtf.file import FileField, FileRequired
from wtforms import (
    BooleanField,
    DateField,
    PasswordField,
    SelectChoice,
    SelectField,
    TextAreaField,
)
from wtforms.validators import Optional

from bookables.core.sharing import Role
from bookables.web.forms import REQUIRED, Form, NumberField, TextField


class ServerForm(Form):
    ca_certificate = TextAreaField(
        "Certificate authority",
        description="Only if this machine does not trust the server's already. In PEM form.",
    )

    def values(self) -> dict[str, Any]:
        """An empty secret keeps the stored one."""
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


class WebhookForm(Form):
    name = TextField("Name", [REQUIRED])
    url = TextField("Address", [REQUIRED], description="Afterwards only its host is shown.")


class ClosureForm(Form):
    name = TextField("Occasion", [REQUIRED])
    first = DateField("First day", [REQUIRED])
    last = DateField("Last day", [Optional()], description="Empty for one day.")


class HolidayFileForm(Form):
    file = FileField(
        "Calendar file",
        [FileRequired("Choose a file.")],
        description="An .ics file. You see its days before anything is saved.",
    )
