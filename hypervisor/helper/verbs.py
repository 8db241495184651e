"""Validates a request and runs its verb. No argument is used as a path or given to a shell."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from hypervisor.helper import boot, checks, devices, health, modes, monitors, nvlink, version
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import (
    PROTOCOL,
    SCHEDULERS,
    VERB_LIST_PREFIX,
    BadRequest,
    CardSettings,
    CreateRequest,
    HelperError,
)
from hypervisor.helper.survey import Survey

MAX_REQUEST_BYTES = 65536
Json = dict[str, Any]


def _matches(pattern: str) -> Callable[[object], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def _is_scheduler(value: object) -> bool:
    return value in (None, *SCHEDULERS)


def _is_optional_flag(value: object) -> bool:
    return value is None or isinstance(value, bool)


_is_card = _matches(r"[A-Za-z0-9:.-]{1,80}")
_is_uuid = _matches(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_is_site = _matches(r"[A-Za-z0-9]{1,32}")
_is_address = _matches(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_ARGUMENTS: dict[str, dict[str, Callable[[Any], bool]]] = {
    "version": {},
    "survey": {},
    "check": {},
    "health": {},
    "console": {"domain": _is_uuid},
    "guest_console": {
        "domain": _is_uuid,
        "port": lambda value: type(value) is int and 5900 <= value < 6000,
    },
    "gateway": {},
    "remove": {"site": _is_site, "id": _is_uuid},
    "create": {
        "site": _is_site,
        "id": _is_uuid,
        "card": _is_card,
        "profile": _matches(r"[ -~]{1,120}"),
        "slot": lambda value: value is None or (type(value) is int and 0 <= value < 1024),
        "scheduler": _is_scheduler,
        "avoid": lambda value: isinstance(value, list) and all(map(_is_address, value)),
    },
    "prepare": {},
    "read_settings": {"card": _is_card},
    "restore_settings": {
        "card": _is_card,
        "mig": _is_optional_flag,
        "sriov": lambda value: isinstance(value, bool),
        "mixed_sizes": _is_optional_flag,
        "scheduler": _is_scheduler,
    },
    "avoid_function": {"site": _is_site, "id": _is_uuid},
    "bundle": {},
}


def parse(line: bytes) -> tuple[str, Json]:
    """Returns a request's verb and its validated arguments, or raises `BadRequest`."""
    try:
        request = json.loads(line) if len(line) <= MAX_REQUEST_BYTES else None
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise BadRequest('Send one line of JSON, such as {"protocol": 1, "verb": "check"}.')
    if request.pop("protocol", None) != PROTOCOL:
        raise BadRequest(f"This helper speaks protocol {PROTOCOL}. Install the site's own helper.")
    verb = request.pop("verb", None)
    if not isinstance(verb, str) or verb not in _ARGUMENTS:
        raise BadRequest(f"{VERB_LIST_PREFIX}{', '.join(_ARGUMENTS)}.")
    wanted = _ARGUMENTS[verb]
    if set(request) != set(wanted):
        raise BadRequest(f"The verb {verb} takes: {', '.join(wanted) or 'nothing'}.")
    for name, is_valid in wanted.items():
        if not is_valid(request[name]):
            raise BadRequest(f"The {name} is not valid.")
    return verb, request


def parse_channel(request: bytes) -> tuple[str, int]:
    """Returns the domain and port that a channel of the gateway asks for, as in b"UUID 22"."""
    uuid, _, port = request.decode(errors="replace").partition(" ")
    if not (_is_uuid(uuid) and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise BadRequest("A channel needs a domain's UUID and a port.")
    return uuid, int(port)


def run(host: HostOS, verb: str, arguments: Json) -> Json:
    """Runs a verb and returns its answer. `main` runs those that relay a stream itself."""
    if verb == "version":
        return version.describe()
    with host.lock():
        if verb not in ("check", "bundle"):
            monitors.resume(host, wait_for_start=False)
        return _run_under_lock(host, verb, arguments)


def _run_under_lock(host: HostOS, verb: str, arguments: Json) -> Json:
    if verb == "create":
        devices.create(host, CreateRequest(**arguments))
    elif verb == "remove":
        devices.remove(host, arguments["site"], arguments["id"])
    elif verb == "avoid_function":
        devices.avoid_function(host, arguments["site"], arguments["id"])
    elif verb == "restore_settings":
        settings = {name: value for name, value in arguments.items() if name != "card"}
        devices.restore_settings(host, arguments["card"], CardSettings(**settings))
    elif verb == "read_settings":
        card = Survey(host).find(arguments["card"])
        if card.problem:
            raise HelperError(card.problem)
        found = modes.read(card, PciFunction(host, card.address))
        return {"settings": found and asdict(found)}
    elif verb == "prepare":
        return {"prepared": boot.prepare(host)}
    elif verb == "bundle":
        # This import is late because the other verbs run every few seconds, and do not need it.
        from hypervisor.helper import bundle

        return bundle.collect(host)
    elif verb == "health":
        return {"cards": [asdict(card) for card in health.read(host)]}
    elif verb == "check":
        cards = Survey(host).cards()
        findings = checks.run(host, cards)
        return {"cards": [asdict(c) for c in cards], "findings": [asdict(f) for f in findings]}
    else:
        survey = Survey(host)
        cards = survey.cards()
        groups = nvlink.groups(survey, cards)
        survey.state.save_cards()
        return {"cards": [asdict(card) for card in cards], "nvlink_groups": groups}
    return {}


def refusal(error: Exception) -> Json:
    """Returns the answer that reports an error to the caller."""
    return {"error": error.code if isinstance(error, HelperError) else "failed", "text": str(error)}
