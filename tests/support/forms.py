"""Reads what a submitted form shows."""

import re
from html import unescape


def error_beside(response, field):
    found = re.search(rf'id="{field}-error"[^>]*>([^<]*)', response.text)
    return unescape(found[1]) if found else ""


def offers_in(html):
    """Maps the label of each button under a refusal to its form's address and fields."""
    offers = re.search(r'<div class="offers">(.*?)</div>', html, re.S)
    form = r'<form method="post" action="([^"]+)">(.*?)<button[^>]*>([^<]*)</button>'
    return {
        unescape(label): (unescape(action), dict(re.findall(r'name="(\w+)" value="(.*?)"', fields)))
        for action, fields, label in re.findall(form, offers[1] if offers else "", re.S)
    }


def take_offer(pages, html, label):
    """Presses the button under a refusal whose label contains `label`."""
    ((action, fields),) = (form for text, form in offers_in(html).items() if label in text)
    return pages.post(action, **fields)
