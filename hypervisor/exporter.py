"""Reads load and health from DCGM's exporter. What it leaves out is unknown, not zero."""

import http.client
import math
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from socket import SHUT_RDWR
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from hypervisor.errors import HostError
from hypervisor.helper.wire import CardHealth, Xid

SECONDS = 5
LARGEST_REPLY = 4 * 1024 * 1024
# A card has seven compute slices, and a MIG profile's name starts with how many it has.
_SLICES = 7


def url_problem(url: str) -> str | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and not parts.username
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return None
    return "Give an address such as http://gpu-1:9400/metrics."


def read_exporter(url: str, seconds: float = SECONDS) -> list[CardHealth]:
    try:
        text = _fetch(url, seconds).decode()
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        raise HostError(f"Cannot read the exporter: {error}") from error
    return parse_metrics(text)


def parse_metrics(text: str) -> list[CardHealth]:
    by_card = defaultdict(list)
    try:
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                uid = sample.labels.get("UUID") or sample.labels.get("uuid")
                if uid and math.isfinite(sample.value) and sample.value >= 0:
                    by_card[uid].append(sample)
    # The parser does not keep to ValueError.
    except Exception as error:
        raise HostError("The exporter's reply is not in Prometheus's format.") from error
    if not by_card:
        raise HostError("The exporter's reply names no GPU.")
    return [_card(uid, samples) for uid, samples in by_card.items()]


def _card(uid: str, samples: list[Sample]) -> CardHealth:
    def named(*names: str) -> list[Sample]:
        # The parser adds "_total" to a counter's name.
        return [
            s for s in samples if s.name.removeprefix("DCGM_FI_").removesuffix("_total") in names
        ]

    def most(*names: str) -> float | None:
        return max((sample.value for sample in named(*names)), default=None)

    def flag(*names: str) -> bool | None:
        return None if (value := most(*names)) is None else value > 0

    load = most("DEV_GPU_UTIL")
    if load is None and (engines := named("PROF_GR_ENGINE_ACTIVE")):
        load = 100 * sum(sample.value * _share(sample) for sample in _once_each(engines))
    memory = _once_each(named("DEV_FB_USED"))
    gauges = named("DEV_XID_ERRORS", "DEV_XID_ERROR")
    counts = named("DCGM_EXP_XID_ERRORS_COUNT")
    codes = {int(sample.value) for sample in gauges}
    codes |= {int(x) for s in counts if s.value and (x := s.labels.get("xid", ""))[:9].isdecimal()}
    return CardHealth(
        uid=uid,
        address=samples[0].labels.get("pci_bus_id", "").lower()[-12:],
        # Larger values are DCGM's markers for "not supported".
        utilisation_percent=None if load is None or load > 101 else min(100, round(load)),
        memory_used_mib=_sane(sum(sample.value for sample in memory) if memory else None),
        celsius=_sane(most("DEV_GPU_TEMP")),
        watts=_sane(most("DEV_POWER_USAGE")),
        uncorrected_errors=_sane(most("DEV_ECC_DBE_VOL_TOTAL")),
        repair_pending=flag("DEV_RETIRED_PENDING", "DEV_ROW_REMAP_PENDING"),
        repair_failed=flag("DEV_ROW_REMAP_FAILURE", "DEV_ROW_REMAP_FAILED"),
        xids=[Xid(code, f"Xid {code}") for code in sorted(codes - {0})]
        if gauges or counts
        else None,
    )


def _sane(value: float | None) -> int | None:
    return None if value is None or value >= 0x7FFFFFF0 else round(value)


def _once_each(samples: Iterable[Sample]) -> list[Sample]:
    """One for each MIG instance, or one for a card that has none."""
    return list({sample.labels.get("GPU_I_ID"): sample for sample in samples}.values())


def _share(sample: Sample) -> float:
    slices = sample.labels.get("GPU_I_PROFILE", "")[:1]
    return int(slices) / _SLICES if slices.isdecimal() else 1


def _fetch(url: str, seconds: float) -> bytes:
    """Follows no redirect and no proxy. `seconds` is for the whole exchange."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    late = threading.Event()
    with closing(kind(parts.hostname or "", parts.port, timeout=seconds)) as connection:
        connection.connect()
        stream = connection.sock

        def give_up() -> None:
            late.set()
            with suppress(OSError):
                stream.shutdown(SHUT_RDWR)

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            connection.request("GET", f"{parts.path or '/metrics'}?{parts.query}".rstrip("?"))
            response = connection.getresponse()
            body = response.read(LARGEST_REPLY + 1)
        except (OSError, http.client.HTTPException) as error:
            if not (late.is_set() or isinstance(error, TimeoutError)):
                raise
            late.set()
        finally:
            timer.cancel()
    if late.is_set():
        raise HostError(f"The exporter did not answer in {seconds:g} s.")
    if response.status != 200:
        raise HostError(f"The exporter answered with status {response.status}.")
    if len(body) > LARGEST_REPLY:
        raise HostError(f"The exporter's reply is larger than {LARGEST_REPLY >> 20} MiB.")
    if response.length:
        raise HostError("The exporter's reply was cut short.")
    return body
