"""A libvirt connection whose calls end in time, and fail with this package's errors."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import libvirt

from hypervisor.errors import DomainMissing, HostError, HostUnreachable, OutcomeUnknown
from hypervisor.model import LOCAL_URI

T = TypeVar("T")

CONNECT_SECONDS = 20
CALL_SECONDS = 60


def resolve_uri(uri: str) -> str:
    if "+ssh:" in uri and "no_tty=" not in uri:
        # Makes ssh refuse an unknown host key, where it would ask.
        return f"{uri}{'&' if '?' in uri else '?'}no_tty=1"
    if uri != LOCAL_URI:
        return uri
    return "qemu:///system" if os.geteuid() == 0 else "qemu:///session"


def unless_missing(call: Callable[[], T]) -> T | None:
    """The call's result, or None if the object that it names does not exist."""
    try:
        return call()
    except libvirt.libvirtError as error:
        if error.get_error_code() in (
            libvirt.VIR_ERR_NO_DOMAIN,
            libvirt.VIR_ERR_NO_NODE_DEVICE,
            libvirt.VIR_ERR_NO_STORAGE_POOL,
            libvirt.VIR_ERR_NO_STORAGE_VOL,
        ):
            return None
        raise


class Connection:
    def __init__(self, uri: str) -> None:
        self.uri = resolve_uri(uri)
        self._lock = threading.Lock()
        # libvirt's default handler prints every error, the expected ones too.
        libvirt.registerErrorHandler(lambda _context, _error: None, None)
        self.raw: libvirt.virConnect = self._open()

    @property
    def is_remote(self) -> bool:
        return bool(urlsplit(self.uri).netloc)

    def read(self, work: Callable[[], T]) -> T:
        return self._run(work, CALL_SECONDS, HostUnreachable)

    def change(self, work: Callable[[], T], seconds: float = CALL_SECONDS) -> T:
        return self._run(work, seconds, OutcomeUnknown)

    def close(self) -> None:
        # Closing is a call too, and a silent host must not hold up the caller.
        with suppress(libvirt.libvirtError, TimeoutError):
            _within(1, self.raw.close)

    def _open(self) -> libvirt.virConnect:
        try:
            return _within(CONNECT_SECONDS, lambda: libvirt.open(self.uri))
        except libvirt.libvirtError as error:
            raise HostUnreachable(f"Cannot connect to {self.uri}: {error}") from error
        except TimeoutError:
            raise HostUnreachable(f"{self.uri} did not answer in {CONNECT_SECONDS} s.") from None

    def _run(self, work: Callable[[], T], seconds: float, unanswered: type[HostError]) -> T:
        with self._lock:
            if not _is_alive(self.raw):
                self.raw = self._open()
            used = self.raw
        try:
            return _within(seconds, work)
        except TimeoutError:
            raise unanswered(f"{self.uri} did not answer in {seconds:g} s.") from None
        except libvirt.libvirtError as error:
            if not _is_alive(used):
                raise unanswered(f"Lost the connection to {self.uri}: {error}") from error
            if error.get_error_code() == libvirt.VIR_ERR_OPERATION_TIMEOUT:
                raise unanswered(str(error)) from error
            if error.get_error_code() == libvirt.VIR_ERR_NO_DOMAIN:
                raise DomainMissing(str(error)) from error
            raise HostError(str(error)) from error


def _is_alive(raw: libvirt.virConnect) -> bool:
    try:
        return bool(raw.isAlive())
    except libvirt.libvirtError:
        return False


def _within(seconds: float, work: Callable[[], T]) -> T:
    """libvirt's calls have no timeout and cannot be cancelled, so a late one is left to finish."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="libvirt call", daemon=True).start()
    return outcome.result(seconds)
