"""Steps on the RDP page that several tests take."""

from tests.support.browser import fill, press
from tests.support.standin.rdp_servers import PASSWORD, USER

# This is the typing pad's colour, as `colour` rounds it.
ORANGE = [4, 2, 0]
_CORNER = """canvas => [...canvas.getContext("2d")
  .getImageData(canvas.width - 20, canvas.height - 20, 1, 1).data].slice(0, 3)"""


def sign_in_to_desktop(page, password=PASSWORD, user=USER):
    fill(page, User=user, Password=password)
    press(page, "Connect")


def colour(page):
    """Returns the colour in the screen's bottom right corner, roughly, since RDP is lossy."""
    return [round(part / 64) for part in page.locator("#screen canvas").evaluate(_CORNER)]
