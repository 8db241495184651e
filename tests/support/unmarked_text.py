"""Finds the words in a template that a reader would see in English, whatever their language."""

import re
from html.parser import HTMLParser

from jinja2 import Environment, nodes

TRANSLATING = {"_", "gettext", "ngettext", "pgettext", "npgettext"}
READ_ATTRIBUTES = re.compile(r"alt|title|placeholder|aria-label|label|data-(confirm|busy|label)")
NOT_PROSE = ("code", "pre", "kbd", "script", "style")
# These are written the same in every language.
NAMES = re.compile(
    r"\b(Bookables|Linux|Windows|Kubernetes|Slurm|JupyterLab|Selkies|libvirt|Ctrl|Alt|Esc|Tab"
    r"|[KMGT]iB|OpenID Connect|Prometheus|Redis|NVLink|macOS|Remmina|VS Code|min)\b"
)
# A macro may write only attributes, which the parser then takes for text.
ATTRIBUTE = re.compile(r'[\w-]+="[^"]*"')
WORD = re.compile(r"[A-Za-z][a-z]+")
# In an expression, lower-case strings are mostly classes and keys. Prose has a capital or a stop.
PROSE = re.compile(
    r"^\W*[A-Z][a-z]+(\W|$)(?![A-Z]\w+$)|[a-z] [a-z]+[.?!]|^[ ,·(]+[a-z]+ [a-z]+\b(?!-)"
)


class _VisibleText(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found, self._inside_code = [], 0

    def handle_starttag(self, tag, attributes):
        self._inside_code += tag in NOT_PROSE
        self.found += [value for name, value in attributes if READ_ATTRIBUTES.fullmatch(name)]

    def handle_endtag(self, tag):
        self._inside_code -= tag in NOT_PROSE

    def handle_data(self, data):
        if not self._inside_code:
            self.found.append(data)


def _literals(node):
    """Yields a template's own text and its expressions' strings, but not those it translates."""
    if isinstance(node, nodes.Call) and getattr(node.node, "name", None) in TRANSLATING:
        for keyword in node.kwargs:
            yield from _literals(keyword)
    elif isinstance(node, nodes.Call) and getattr(node.node, "attr", None) == "startswith":
        return
    elif isinstance(node, nodes.TemplateData | nodes.Const):
        yield node
    else:
        for child in node.iter_child_nodes():
            yield from _literals(child)


def unmarked_in(source):
    environment = Environment(extensions=["jinja2.ext.i18n"])
    environment.install_null_translations(newstyle=True)
    literals = list(_literals(environment.parse(source)))
    html = _VisibleText()
    html.feed("".join(each.data for each in literals if isinstance(each, nodes.TemplateData)))
    strings = [each.value for each in literals if isinstance(getattr(each, "value", None), str)]
    texts = [*html.found, *filter(PROSE.search, strings)]
    return [
        " ".join(text.split())
        for text in texts
        if WORD.search(NAMES.sub("", ATTRIBUTE.sub("", text or "")))
    ]
