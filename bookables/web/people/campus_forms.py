"""The forms for the campus's mail server, directory and identity providers, and for mappings."""

from typing import Any

from wtforms import BooleanField, PasswordField, SelectChoice, SelectField, TextAreaField

from bookables.core.i18n import lazy_gettext, lazy_pgettext
from bookables.core.sharing import Role
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField


class DocumentField(TextAreaField):
    """A pasted document, such as a certificate."""

    def process_formdata(self, valuelist: list[str]) -> None:
        self.data = valuelist[0].replace("\r", "").strip() if valuelist else ""


class LinesField(TextAreaField):
    """A list that is typed with one entry on each line."""

    def process_data(self, value: list[str] | None) -> None:
        self.data = "\n".join(value or ())

    @property
    def lines(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, (self.data or "").splitlines()))))


class ServerForm(Form):
    ca_certificate = DocumentField(
        lazy_gettext("Certificate authority"),
        description=lazy_gettext(
            "Only if Bookables does not already trust the server's. In PEM form."
        ),
    )

    def values(self) -> dict[str, Any]:
        """Returns the settings to save. An empty secret is left out, so the stored one is kept."""
        values = {
            field.name: field.lines if isinstance(field, LinesField) else field.data
            for field in self
            if field.name != "csrf_token"
        }
        return {name: value for name, value in values.items() if value or name != "secret"}


class MailForm(ServerForm):
    enabled = BooleanField(lazy_gettext("Send e-mail"))
    host = TextField(lazy_gettext("SMTP server"))
    port = NumberField(lazy_gettext("Port"), [REQUIRED])
    security = SelectField(
        lazy_gettext("Encryption"),
        choices=[
            SelectChoice("starttls", lazy_gettext("STARTTLS (usually port 587)")),
            SelectChoice("tls", lazy_gettext("TLS (usually port 465)")),
            SelectChoice("none", lazy_pgettext("encryption", "None")),
        ],
    )
    sender = TextField(lazy_gettext("Sender's address"))
    authentication = SelectField(
        lazy_gettext("Sign in with"),
        choices=[
            SelectChoice("password", lazy_gettext("A password")),
            SelectChoice("oauth2", lazy_gettext("OAuth 2, as for Microsoft 365")),
        ],
    )
    username = TextField(
        lazy_gettext("Username"),
        description=lazy_gettext("Empty if the server asks for none. With OAuth 2, the mailbox."),
    )
    secret = PasswordField(
        lazy_gettext("Password"), description=lazy_gettext("With OAuth 2, the client secret.")
    )
    token_url = TextField(
        lazy_gettext("Token address"),
        description=lazy_gettext(
            "Such as https://login.microsoftonline.com/TENANT/oauth2/v2.0/token."
        ),
    )
    client_id = TextField(lazy_gettext("Client id"))
    scope = TextField(lazy_pgettext("OAuth", "Scope"))
    site_url = TextField(
        lazy_gettext("This site's address"),
        description=lazy_gettext("For the links in each message."),
    )


class LdapForm(ServerForm):
    enabled = BooleanField(lazy_gettext("Let people sign in with their directory password"))
    url = TextField(
        lazy_gettext("Server"), description=lazy_gettext("Such as ldaps://ldap.example.edu.")
    )
    start_tls = BooleanField(
        lazy_gettext("Use StartTLS with ldap://"),
        description=lazy_gettext("Without it, passwords travel unencrypted."),
    )
    bind_dn = TextField(
        lazy_gettext("Search account"), description=lazy_gettext("Empty searches anonymously.")
    )
    secret = PasswordField(lazy_gettext("Its password"))
    people_base = TextField(
        lazy_gettext("Where people are"),
        description=lazy_gettext("Such as ou=people,dc=example,dc=edu."),
    )
    people_filter = TextField(
        lazy_gettext("Who may sign in"), description=lazy_gettext("An LDAP filter.")
    )
    groups_base = TextField(
        lazy_gettext("Where groups are"), description=lazy_gettext("Empty relies on memberOf.")
    )
    username_attribute = TextField(
        lazy_gettext("Username attribute"),
        description=lazy_gettext("In Active Directory, sAMAccountName."),
    )
    id_attribute = TextField(
        lazy_gettext("Stable id attribute"),
        description=lazy_gettext("In Active Directory, objectGUID. Do not change it later."),
    )
    name_attribute = TextField(lazy_gettext("Name attribute"))
    email_attribute = TextField(lazy_gettext("E-mail attribute"))


class ProviderForm(ServerForm):
    enabled = BooleanField(lazy_gettext("Let people sign in through the provider"))
    label = TextField(
        lazy_gettext("Button"), description=lazy_gettext("The words after “Sign in with”.")
    )
    allowed_domains = LinesField(
        lazy_gettext("Allowed domains"),
        description=lazy_gettext("One a line, such as example.edu or *.example.edu."),
    )
    allowed_groups = LinesField(
        lazy_gettext("Allowed groups"),
        description=lazy_gettext("One a line, as the provider names them."),
    )


class OidcForm(ProviderForm):
    issuer = TextField(
        lazy_gettext("Issuer"),
        description=lazy_gettext("Such as https://login.example.edu/realms/campus."),
    )
    client_id = TextField(lazy_gettext("Client id"))
    secret = PasswordField(lazy_gettext("Client secret"))
    scopes = TextField(lazy_gettext("Scopes"))
    username_claim = TextField(lazy_gettext("Username claim"))
    groups_claim = TextField(
        lazy_gettext("Groups claim"), description=lazy_gettext("A dot looks inside a claim.")
    )


class SamlForm(ProviderForm):
    site_url = TextField(
        lazy_gettext("This site's address"),
        description=lazy_gettext("The provider knows the site by it. Do not change it later."),
    )
    metadata_url = TextField(
        lazy_gettext("Address of the provider's metadata"),
        description=lazy_gettext("The site then learns of the provider's new keys by itself."),
    )
    metadata = DocumentField(lazy_gettext("Or paste the metadata"))
    username_attribute = TextField(lazy_gettext("Username attribute"))
    id_attribute = TextField(
        lazy_gettext("Stable id attribute"),
        description=lazy_gettext("Empty uses subject-id, pairwise-id or a persistent NameID."),
    )
    groups_attributes = TextField(
        lazy_gettext("Attributes with groups"), description=lazy_gettext("Separated by spaces.")
    )


class LookUpForm(Form):
    person = TextField(lazy_gettext("Username"), [REQUIRED])


class MappingForm(Form):
    directory_group = TextField(
        lazy_gettext("Directory group"),
        [REQUIRED],
        description=lazy_gettext("Its name or its distinguished name, in any letter case."),
    )
    role = SelectField(
        lazy_gettext("Role"),
        choices=[
            SelectChoice("", lazy_gettext("Leave as it is")),
            SelectChoice(Role.USER.value, lazy_gettext("User")),
            SelectChoice(Role.TEACHER.value, lazy_gettext("Teacher")),
            SelectChoice(Role.MANAGER.value, lazy_gettext("Manager")),
            SelectChoice(Role.ADMIN.value, lazy_gettext("Admin")),
        ],
    )
    category = TextField(lazy_gettext("Category"))
    group = TextField(lazy_gettext("Group"))
