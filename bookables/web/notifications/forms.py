"""The forms that add and change a webhook."""

from bookables.core.i18n import lazy_gettext
from bookables.web.base.forms import REQUIRED, Form, TextField


class WebhookForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    url = TextField(
        lazy_gettext("Address"),
        [REQUIRED],
        description=lazy_gettext("Afterwards only its host name is shown."),
    )


class WebhookChangeForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    url = TextField(
        lazy_gettext("New address"), description=lazy_gettext("Empty keeps the present address.")
    )
