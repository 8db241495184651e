"""The forms that add and change a webhook."""

from bookables.web.base.forms import REQUIRED, Form, TextField


class WebhookForm(Form):
    name = TextField("Name", [REQUIRED])
    url = TextField("Address", [REQUIRED], description="Afterwards only its host name is shown.")


class WebhookChangeForm(Form):
    name = TextField("Name", [REQUIRED])
    url = TextField("New address", description="Empty keeps the present address.")
