"""Reads the load and health of cards from NVIDIA's DCGM exporter.

A metric that the exporter leaves out is unknown (None), not zero.
"""

import http.client
import io
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from socket import SHUT_RDWR
from urllib.parse import urlsplit

from prometheus_client.parser import text_fd_to_metric_families
from prometheus_client.samples import Sample

from hypervisor import network_errors
from hypervisor.errors import HostError
from hypervisor.helper.protocol import CardHealth, Xid
from hypervisor.model import mig_slices

TIMEOUT_SECONDS = 5
MAX_REPLY_BYTES = 4 * 1024 * 1024
# The parser's time grows faster than a line's length. A real line has a few hundred characters.
MAX_LINE_LENGTH = 8192
# Parsing competes with the worker's other jobs. A real reply takes a small part of this CPU time.
MAX_PARSE_SECONDS = 3


def url_problem(url: str) -> str | None:
    """Returns why this cannot be an exporter's URL, or None if it can."""
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and not parts.username
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return None
    return "Give an address such as http://gpu-1:9400/metrics."


def read_exporter(url: str, seconds: float = TIMEOUT_SECONDS) -> list[CardHealth]:
    """Fetches and parses the metrics within `seconds`. Raises `HostError`."""
    try:
        text = _fetch(url, seconds).decode()
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        cause = network_errors.explain(error, "Its reply is not text. Check its address.")
        raise HostError(f"Cannot read the exporter. {cause}") from error
    return parse_metrics(text)


def parse_metrics(text: str) -> list[CardHealth]:
    """Returns one reading for each card that the Prometheus text names. Raises `HostError`."""
    by_card = defaultdict(list)
    try:
        for family in text_fd_to_metric_families(_LimitedLines(text)):
            for sample in family.samples:
                uid = sample.labels.get("UUID") or sample.labels.get("uuid")
                if uid and math.isfinite(sample.value) and sample.value >= 0:
                    by_card[uid].append(sample)
    except HostError:
        raise
    # On bad input, the parser raises other errors besides ValueError.
    except Exception as error:
        raise HostError("The exporter's reply is not in Prometheus's format.") from error
    if not by_card:
        raise HostError("The exporter's reply names no GPU.")
    return [_card(uid, samples) for uid, samples in by_card.items()]


class _LimitedLines(io.StringIO):
    """A reply's text, which raises `HostError` at the line where it becomes too costly to parse."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._deadline = time.thread_time() + MAX_PARSE_SECONDS

    def __next__(self) -> str:  # type: ignore[override]
        line = super().__next__()
        if len(line) > MAX_LINE_LENGTH:
            raise HostError(
                f"The exporter's reply has a line of more than {MAX_LINE_LENGTH:,} characters."
            )
        if time.thread_time() > self._deadline:
            raise HostError(f"The exporter's reply takes more than {MAX_PARSE_SECONDS} s to read.")
        return line


def _card(uid: str, samples: list[Sample]) -> CardHealth:
    def named(*names: str) -> list[Sample]:
        # The parser adds "_total" to a counter's name.
        return [
            s for s in samples if s.name.removeprefix("DCGM_FI_").removesuffix("_total") in names
        ]

    def maximum(*names: str) -> float | None:
        return max((sample.value for sample in named(*names)), default=None)

    def flag(*names: str) -> bool | None:
        return None if (value := maximum(*names)) is None else value > 0

    load = maximum("DEV_GPU_UTIL")
    if load is None and (engines := named("PROF_GR_ENGINE_ACTIVE")):
        load = 100 * sum(
            sample.value * _share_of_card(sample) for sample in _one_per_instance(engines)
        )
    memory = _one_per_instance(named("DEV_FB_USED"))
    gauges = named("DEV_XID_ERRORS", "DEV_XID_ERROR")
    counts = named("DCGM_EXP_XID_ERRORS_COUNT")
    codes = {int(sample.value) for sample in gauges}
    codes |= {int(x) for s in counts if s.value and (x := s.labels.get("xid", ""))[:9].isdecimal()}
    return CardHealth(
        uid=uid,
        address=samples[0].labels.get("pci_bus_id", "").lower()[-12:],
        # DCGM marks an unsupported metric with a very large value.
        utilisation_percent=None if load is None or load > 101 else min(100, round(load)),
        memory_used_mib=_supported_value(
            sum(sample.value for sample in memory) if memory else None
        ),
        celsius=_supported_value(maximum("DEV_GPU_TEMP")),
        watts=_supported_value(maximum("DEV_POWER_USAGE")),
        uncorrected_errors=_supported_value(maximum("DEV_ECC_DBE_VOL_TOTAL")),
        repair_pending=flag("DEV_RETIRED_PENDING", "DEV_ROW_REMAP_PENDING"),
        repair_failed=flag("DEV_ROW_REMAP_FAILURE", "DEV_ROW_REMAP_FAILED"),
        xids=[Xid(code, f"Xid {code}") for code in sorted(codes - {0})]
        if gauges or counts
        else None,
    )


def _supported_value(value: float | None) -> int | None:
    """Rounds the value. Returns None for the large values with which DCGM means "not supported"."""
    return None if value is None or value >= 0x7FFFFFF0 else round(value)


def _one_per_instance(samples: Iterable[Sample]) -> list[Sample]:
    """Keeps one sample for each MIG instance, or a single sample if the card has no instances."""
    return list({sample.labels.get("GPU_I_ID"): sample for sample in samples}.values())


def _share_of_card(sample: Sample) -> float:
    """Returns the fraction of the card that the sample's MIG instance takes, or 1 without MIG."""
    # A MIG profile's name starts with how many of the card's compute slices it takes.
    slices = sample.labels.get("GPU_I_PROFILE", "")[:1]
    return int(slices) / mig_slices(sample.labels.get("modelName", "")) if slices.isdecimal() else 1


def _fetch(url: str, seconds: float) -> bytes:
    """Fetches the URL, without following a redirect or using a proxy.

    `seconds` limits the whole exchange. `requests` can limit only each single read, so an exporter
    that sent its reply slowly could hold up a worker for much longer.
    """
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    timed_out = threading.Event()
    with closing(kind(parts.hostname or "", parts.port, timeout=seconds)) as connection:
        connection.connect()
        stream = connection.sock

        def abort() -> None:
            timed_out.set()
            with suppress(OSError):
                stream.shutdown(SHUT_RDWR)

        timer = threading.Timer(seconds, abort)
        timer.start()
        try:
            connection.request("GET", f"{parts.path or '/metrics'}?{parts.query}".rstrip("?"))
            response = connection.getresponse()
            body = response.read(MAX_REPLY_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            if not (timed_out.is_set() or isinstance(error, TimeoutError)):
                raise
            timed_out.set()
        finally:
            timer.cancel()
    if timed_out.is_set():
        raise HostError(f"The exporter did not answer in {seconds:g} s.")
    if response.status != 200:
        raise HostError(f"The exporter answered with status {response.status}.")
    if len(body) > MAX_REPLY_BYTES:
        raise HostError(f"The exporter's reply is larger than {MAX_REPLY_BYTES >> 20} MiB.")
    if response.length:
        raise HostError("The exporter's reply was cut short.")
    return body
