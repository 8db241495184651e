"""Renders the pages that work through the site's SSH login to a guest."""

from flask import render_template

from bookables.core.guests import account_name
from bookables.services.desktops import consoles, desktop_status
from bookables.services.storage.guest_secrets import secrets_of
from bookables.web.base.security import actor


def render_ssh_page(template: str, desktop_id: int) -> str:
    """Renders a template that extends `remote/ssh_frame.html`."""
    desktop = consoles.get_desktop(actor(), desktop_id)
    secrets = secrets_of(desktop)
    return render_template(
        template,
        status=desktop_status.status_of(desktop),
        account=account_name(desktop.owner.username),
        public_key=secrets and secrets.ssh_public_key,
    )
