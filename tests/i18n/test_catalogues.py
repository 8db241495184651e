"""Checks the catalogues against the source, and the source for text that they would miss."""

import ast
import re

import pytest
from jinja2 import Environment, nodes

from bookables.core import i18n
from bookables.core.labels import label_of
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.sharing import Role
from bookables.models.deliveries import DeliveryState
from bookables.models.desktops import Power
from bookables.models.tasks import TaskState
from bookables.models.templates import ImageState
from bookables.services.hardware.card_state import Health
from hypervisor.model import Mode
from scripts import catalogues
from scripts.catalogues import ROOT
from tests.support.placeholders import differs
from tests.support.unmarked_text import unmarked_in

# One process runs them all, so that the source is read only once.
pytestmark = pytest.mark.xdist_group("catalogues")

TRANSLATED = sorted(i18n.LANGUAGES.keys() - {i18n.ENGLISH})
TEMPLATES = sorted(ROOT.glob("templates/**/*.html"))
FILLING = {"_", "gettext", "ngettext", "pgettext", "lazy_gettext"}


@pytest.fixture(scope="module")
def source():
    return catalogues.collect()


@pytest.fixture(scope="module")
def modules():
    texts = {path: path.read_text() for path in ROOT.glob("bookables/**/*.py")}
    return {path: ast.parse(text) for path, text in texts.items() if "core.i18n" in text}


def places_of(catalog):
    return {
        (message.context, message.id): {name for name, _ in message.locations}
        for message in catalog
        if message.id
    }


def lacks_values(function, texts, given):
    """Tells whether a call has a placeholder without a value, or a stray percent sign."""
    names = [*given, *["num"] * (function == "ngettext")]
    filled = "|".join(["%%", *(rf"%\({name}\)s" for name in names)])
    return any("%" in re.sub(filled, "", text) for text in texts)


def test_every_language_has_a_catalogue():
    assert catalogues.languages() == TRANSLATED


@pytest.mark.parametrize("language", TRANSLATED)
def test_every_message_is_translated_with_the_same_placeholders(source, language):
    catalog = catalogues.read(language)

    assert places_of(catalog) == places_of(source), "run: python -m scripts.catalogues"
    assert [m.id for m in catalog if m.id and (m.fuzzy or differs(m.id, m.string))] == []


@pytest.mark.parametrize(
    ("english", "translated"),
    [
        ("Save", ""),
        ("Booked %(desktop)s.", "Reservado %(escritorio)s."),
        ("At {when:clock}.", "A las {when}."),
        ("Half", "50 %"),
        ("Press Save", 'Pulsa "Guardar"'),
        (("%(num)s seat", "%(num)s seats"), ("%(num)s plaza", "plazas")),
        (("%(num)s seat", "%(num)s seats"), ("%(num)s plaza", "", "%(num)s plazas")),
    ],
)
def test_a_faulty_translation_is_noticed(english, translated):
    assert differs(english, translated)


def test_templates_have_no_unmarked_text():
    found = {path.name: text for path in TEMPLATES if (text := unmarked_in(path.read_text()))}

    assert found == {}
    assert unmarked_in('<p title="Hint">Text {{ "Label" }} {{ _("Marked") }}</p>') == [
        *("Hint", "Text", "Label")
    ]


def test_every_placeholder_is_given_a_value(modules):
    calls = []
    for tree in modules.values():
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and all(keyword.arg for keyword in call.keywords):
                texts = [each.value for each in call.args if isinstance(each, ast.Constant)]
                calls.append((getattr(call.func, "id", ""), texts, [k.arg for k in call.keywords]))
    environment = Environment(extensions=["jinja2.ext.i18n"])
    environment.install_null_translations(newstyle=True)
    for path in TEMPLATES:
        for call in environment.parse(path.read_text()).find_all(nodes.Call):
            texts = [each.value for each in call.args if isinstance(each, nodes.Const)]
            if not call.dyn_kwargs:
                calls.append((getattr(call.node, "name", ""), texts, [k.key for k in call.kwargs]))
    filling = [
        (function, [text for text in texts if isinstance(text, str)], given)
        for function, texts, given in calls
        if function in FILLING
    ]

    assert len(filling) > 2000
    assert [call for call in filling if lacks_values(*call)] == []


def test_no_module_hides_the_translating_function_behind_a_throwaway_name(modules):
    def binds_it(node):
        is_assigned = isinstance(getattr(node, "ctx", None), ast.Store)
        return getattr(node, "id" if is_assigned else "arg", None) == "_"

    for path, tree in modules.items():
        if any(isinstance(node, ast.alias) and node.name == "_" for node in ast.walk(tree)):
            assert not any(map(binds_it, ast.walk(tree))), path


def test_no_message_of_a_script_is_nested_where_babel_would_miss_it():
    for path in ROOT.glob("static/js/**/*.js"):
        written = re.findall(r"""\b(?:_|[np]gettext)\(\s*["'`]""", path.read_text())
        assert len(written) == len(list(catalogues.messages_in(path, "javascript"))), path


def test_the_states_that_pages_show_all_have_labels(source):
    shown = (BookingState, DeliveryState, EndReason, Health, ImageState, Mode, Power, Role)
    labels = {label_of(value) for kind in (*shown, TaskState) for value in kind}

    assert {label for label in labels if not source.get(label, "label")} == set()
