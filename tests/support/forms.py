"""Reads what a submitted form shows."""

import re
from html import unescape


def error_beside(response, field):
    found = re.search(rf'id="{field}-error"[^>]*>([^<]*)', response.text)
    return unescape(found[1]) if found else ""
