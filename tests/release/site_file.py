"""Samples of what a site file may hold: every key, with each choice and each limit of its value."""

import inspect
from bisect import bisect

from marshmallow import fields, validate

from bookables.errors import BookablesError
from tests.support.sites import apply_site, campus, check_site

PROFILE = "A40-48Q"
CARDS = {"model": "NVIDIA A40", "profiles": [PROFILE]}
# The site to which each sample is applied.
CAMPUS = campus(people=1, fleets=[{"name": "lab"}]) | {
    "users": [{"username": "u1", "category": "art", "groups": ["cad"]}]
}
# A small entry for each table, to which a sample adds one key.
ENTRIES = {
    "fleets": {"name": "a"},
    "nodes": {"name": "a", "uri": "simulated", "simulated_cards": [CARDS]},
    "nodes.cards": {"card": "NVIDIA A40"},
    "nodes.simulated_cards": CARDS,
    "users": {"username": "a"},
    "rules": {"name": "a"},
    "resources": {"profile": PROFILE},
    "categories": {"name": "a"},
    "pools": {"name": "a", "nodes": ["node-1"]},
    "templates": {"name": "a", "node": "node-1", "pool": "a", "volume": "a"},
    "desktops": {"name": "a", "owner": "u1", "profile": PROFILE},
    "terms": {"name": "a", "first_day": "2027-02-01", "last_day": "2027-06-30"},
}
# Values for the keys that name something or have a format, by the key's last word.
NAMED = {
    "timezone": "Europe/Madrid",
    "fatal_xids": "46, 143-150",
    "application_xids": "13",
    "config": "cluster.conf",
    "exporter": "http://gpu-1.test:9400/metrics",
    "helper": "/usr/local/bin/bookables-helper",
    "email": "a@campus.test",
    "card": "NVIDIA A40",
    "model": "NVIDIA A40",
    "profile": PROFILE,
    "profiles": PROFILE,
    "node": "node-1",
    "nodes": "node-1",
    "owner": "u1",
    "users": "u1",
    "categories": "art",
    "groups": "cad",
    "template": "a",
    "currency": "EUR",
    "price": "0.40",
    "first_day": "2027-03-01",
    "last_day": "2027-03-01",
}
# These values are never applied, since that would call other computers or make many cards.
ONLY_READ = {
    "nodes.uri": ["local", "simulated", "qemu+ssh://gpu-1.test/system"],
    "nodes.simulated_cards.count": [1, 1000],
}


def refusal(key, value, site=None):
    """Why a file in which the dotted `key` has `value` is refused, or None if it is accepted.

    The file is only read, unless a site is given on which to apply it as a dry run.
    """
    *tables, last = key.split(".")
    document = {last: value}
    while tables:
        entry = ENTRIES.get(".".join(tables))
        document = {tables.pop(): [entry | document] if entry else document}
    try:
        checked = check_site(document)
        if site:
            with site.app.app_context():
                apply_site(checked, dry_run=True)
    except BookablesError as error:
        return str(error)
    return None


def accepted_values(site):
    """For each dotted key, the values that apply to `CAMPUS` and those that are only read."""
    site.apply(CAMPUS)
    found = {}
    for key, field, is_list in _keys(inspect.getmodule(check_site)._SITE(), ""):

        def applies(value, key=key, is_list=is_list):
            return key not in ONLY_READ and not refusal(key, [value] if is_list else value, site)

        found[key] = {"applied": [], "read": []}
        for value in ONLY_READ.get(key) or _values(key, field, applies):
            sample = [value] if is_list else value
            assert refusal(key, sample) is None, key
            found[key]["applied" if applies(value) else "read"].append(sample)
    return found


def _keys(schema, prefix):
    for name, field in schema.fields.items():
        is_list = isinstance(field, fields.List)
        inner = field.inner if is_list else field
        if isinstance(inner, fields.Nested):
            yield from _keys(inner.schema, f"{prefix}{name}.")
        else:
            yield prefix + name, inner, is_list


def _values(key, field, applies):
    """Every choice of a key, or the least and the most that it takes."""
    if isinstance(field, fields.Enum):
        return [member.value for member in field.enum]
    if isinstance(field.validate, validate.OneOf):
        return [str(choice) for choice in field.validate.choices]
    if isinstance(field, fields.Integer):
        good = next(filter(applies, (2**power for power in range(20))))
        least = bisect(range(good), False, key=applies)
        return [least, good + bisect(range(good + 1, 2**30), False, key=lambda n: not applies(n))]
    if not isinstance(field, fields.String | fields.Date):
        return [False, True]
    if name := NAMED.get(key.rpartition(".")[2]):
        return [name]
    longest = bisect(range(1, 1024), False, key=lambda length: not applies("a" * length))
    return ["" if applies("") else "a", "a" * longest]
