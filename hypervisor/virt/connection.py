"""A libvirt connection whose calls have time limits, and raise this package's errors."""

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
    """Returns the URI to give to libvirt. LOCAL_URI becomes the present user's own daemon."""
    if "+ssh:" in uri and "no_tty=" not in uri:
        # With no_tty, ssh refuses an unknown host key instead of asking about it.
        return f"{uri}{'&' if '?' in uri else '?'}no_tty=1"
    if uri != LOCAL_URI:
        return uri
    return "qemu:///system" if os.geteuid() == 0 else "qemu:///session"


def unless_missing(call: Callable[[], T]) -> T | None:
    """Returns the call's result, or None if the libvirt object that it names does not exist."""
    try:
        return call()
    except libvirt.libvirtError as error:
        if error.get_error_code() in (
            libvirt.VIR_ERR_NO_DOMAIN,
            libvirt.VIR_ERR_NO_NETWORK,
            libvirt.VIR_ERR_NO_NODE_DEVICE,
            libvirt.VIR_ERR_NO_NWFILTER,
            libvirt.VIR_ERR_NO_STORAGE_POOL,
            libvirt.VIR_ERR_NO_STORAGE_VOL,
        ):
            return None
        raise


class Connection:
    """Use `raw`, libvirt's own connection, inside `read` or `change`. They reconnect if need be."""

    def __init__(self, uri: str) -> None:
        self.uri = resolve_uri(uri)
        self._lock = threading.Lock()
        # libvirt's default handler prints every error, including those that the caller expects.
        libvirt.registerErrorHandler(lambda _context, _error: None, None)
        self.raw: libvirt.virConnect = self._open()

    @property
    def is_remote(self) -> bool:
        return bool(urlsplit(self.uri).netloc)

    def read(self, work: Callable[[], T]) -> T:
        """Runs libvirt calls that only read. Raises `HostUnreachable` if they get no answer."""
        return self._run(work, CALL_SECONDS, HostUnreachable)

    def change(self, work: Callable[[], T], seconds: float = CALL_SECONDS) -> T:
        """Runs libvirt calls that make changes. Raises `OutcomeUnknown` if they get no answer."""
        return self._run(work, seconds, OutcomeUnknown)

    def close(self) -> None:
        # Closing also waits for the host, and an unreachable host must not hold up the caller.
        with suppress(libvirt.libvirtError, TimeoutError):
            _call_with_timeout(1, self.raw.close)

    def _open(self) -> libvirt.virConnect:
        try:
            return _call_with_timeout(CONNECT_SECONDS, lambda: libvirt.open(self.uri))
        except libvirt.libvirtError as error:
            raise HostUnreachable(f"Cannot connect to {self.uri}: {error}") from error
        except TimeoutError:
            raise HostUnreachable(f"{self.uri} did not answer in {CONNECT_SECONDS} s.") from None

    def _run(self, work: Callable[[], T], seconds: float, timeout_error: type[HostError]) -> T:
        with self._lock:
            if not _is_alive(self.raw):
                self.raw = self._open()
            used = self.raw
        try:
            return _call_with_timeout(seconds, work)
        except TimeoutError:
            raise timeout_error(f"{self.uri} did not answer in {seconds:g} s.") from None
        except libvirt.libvirtError as error:
            if not _is_alive(used):
                raise timeout_error(f"Lost the connection to {self.uri}: {error}") from error
            if error.get_error_code() == libvirt.VIR_ERR_OPERATION_TIMEOUT:
                raise timeout_error(str(error)) from error
            if error.get_error_code() == libvirt.VIR_ERR_NO_DOMAIN:
                raise DomainMissing(str(error)) from error
            raise HostError(str(error)) from error


def _is_alive(raw: libvirt.virConnect) -> bool:
    try:
        return bool(raw.isAlive())
    except libvirt.libvirtError:
        return False


def _call_with_timeout(seconds: float, work: Callable[[], T]) -> T:
    """Runs `work` in a thread, and raises `TimeoutError` if it takes longer than `seconds`.

    libvirt's calls have no timeout and cannot be cancelled, so a late call is left to finish.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="libvirt call", daemon=True).start()
    return outcome.result(seconds)
