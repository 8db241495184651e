from wtforms import SelectChoice, SelectField, TextAreaField

from bookables.core.sharing import Role
from bookables.services.people import UserDraft
from bookables.web.forms import REQUIRED, Form, TextField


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
