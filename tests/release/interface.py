"""Describes the public interface of the code that is running, as plain data.

The recorder calls these functions in a release, and the tests call them on today's code.
"""

import ast
import re
from itertools import product
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import Enum

from bookables.cli import bookables
from bookables.db import Base
from tests.support.sites import campus

ROOT = Path(__file__).parents[2]
# These defaults depend on the computer that runs the command.
VARYING_DEFAULTS = {("bookables web", "processes"), ("bookables node join", "name")}


def openapi(site):
    return site.app.test_client().get("/api/v1/openapi.json").json


def page_addresses(site):
    """A sample address for each page outside the API, since people and mails link to them."""
    addresses = []
    for rule in site.app.url_map.iter_rules():
        if "GET" in rule.methods and not rule.rule.startswith("/api/v1"):
            # The odd parts are the choices of an `<any(a, b):name>`.
            parts = re.split(r"<any\((.*?)\):\w+>", rule.rule)
            choices = [part.split(", ") if n % 2 else [part] for n, part in enumerate(parts)]
            addresses += [re.sub("<.*?>", "1", "".join(each)) for each in product(*choices)]
    return sorted(addresses)


def commands(command=bookables, name="bookables"):
    """The arguments and the options of every command, by the words that call it."""
    parameters = {}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        info = parameter.to_info_dict()
        if info.get("hidden"):
            continue
        usage = {key: info.get(key) for key in ("is_flag", "multiple", "nargs", "envvar")}
        if (name, parameter.name) not in VARYING_DEFAULTS:
            usage["default"] = info["default"]
        limits = {"minimum": "min", "maximum": "max", "enum": "choices"}
        values = {key: info["type"].get(source) for key, source in limits.items()}
        spellings = parameter.opts + parameter.secondary_opts
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        for spelling in spellings:
            parameters[spelling] = {
                "required": parameter.required,
                "usage": {key: value for key, value in usage.items() if value is not None},
                "values": {key: value for key, value in values.items() if value is not None},
            }
    found = {name: parameters}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            found |= commands(command.get_command(context, word), f"{name} {word}")
    return found


def environment_variables():
    """The variables that the code names. Comments and messages do not count."""
    return sorted(
        {
            node.value
            for package in ("bookables", "hypervisor")
            for file in (ROOT / package).rglob("*.py")
            for node in ast.walk(ast.parse(file.read_bytes()))
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            if re.fullmatch(r"(BOOKABLES|XDG)_[A-Z_]+", node.value)
        }
    )


def stored_choices():
    """The values that each column of choices can hold, such as the kinds of tasks."""
    return {
        f"{table.name}.{column.name}": column.type.enums
        for table in Base.metadata.sorted_tables
        for column in table.columns
        if isinstance(column.type, Enum)
    }


def default_settings(site):
    site.apply({"users": campus()["users"]})
    return site.api("root", "GET", "/settings")[1]


def metrics(site, token):
    """The type and the labelled samples of each metric, without their values."""
    response = site.app.test_client().get("/metrics", headers={"Authorization": f"Bearer {token}"})
    assert response.status_code == 200
    return {
        family.name: {"type": family.type}
        | {
            ",".join(f"{key}={value}" for key, value in sample.labels.items()): sample.name
            for sample in family.samples
        }
        for family in text_string_to_metric_families(response.text)
    }


def health_checks(site):
    """The answers of the health checks, which need no token."""
    responses = {path: site.app.test_client().get(path) for path in ("/healthz", "/readyz")}
    return {path: [each.status_code, each.json] for path, each in responses.items()}
