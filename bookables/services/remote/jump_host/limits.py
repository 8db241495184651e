"""Limits failed sign-ins, and the connections that have not signed in yet.

A whole class can share one address, so nothing here shuts an address out. A key cannot be guessed
as a password can, so these limits only have to keep the load down.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Generic, TypeVar

T = TypeVar("T")

# An agent offers its keys one by one, and each that does not fit counts as a try.
TRIES_PER_CONNECTION = 30
WINDOW_SECONDS = 600
FAILURES_PER_NAME = 10
FAILURES_PER_ADDRESS = 100
SLOW_REFUSAL_SECONDS = 1
WAITING_PER_ADDRESS = 100
WAITING_IN_ALL = 1000
_MOST_FAILURES_KEPT = 50_000
_KNOWN_ADDRESSES_PER_NAME = 10


def address_group(address: str) -> str:
    """Returns an IPv4 address itself, and of an IPv6 address the /64 that one household has."""
    if ip_address(address).version == 4:
        return address
    return str(ip_network((address.partition("%")[0], 64), strict=False))


@dataclass(frozen=True)
class Attempt:
    """One connection's try at signing in."""

    address: str
    username: str
    # The fingerprints of the account's keys. They are part of what is counted, so that someone who
    # failed for want of a key gets in as soon as they have added it.
    keys: frozenset[str]


class Failures:
    """Counts the connections that asked to sign in, and ended without having done so."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._recent: deque[tuple[float, Attempt]] = deque()
        self._counts = Counter[Hashable]()
        self._known_addresses: dict[str, deque[str]] = {}

    def add(self, attempt: Attempt) -> None:
        self._recent.append((self._now(), attempt))
        self._counts.update((attempt, attempt.address))
        self._forget_old()

    def record_success(self, attempt: Attempt) -> None:
        """From now on, others behind the same address cannot get this person refused there."""
        known = self._known_addresses.setdefault(
            attempt.username, deque(maxlen=_KNOWN_ADDRESSES_PER_NAME)
        )
        if attempt.address not in known:
            known.append(attempt.address)

    def is_refused(self, attempt: Attempt) -> bool:
        """Whether even the right key is refused."""
        known = attempt.address in self._known_addresses.get(attempt.username, ())
        return self._count(attempt) >= FAILURES_PER_NAME and not known

    def is_slowed(self, attempt: Attempt) -> bool:
        """Whether each wrong key is answered late."""
        return (
            self._count(attempt) >= FAILURES_PER_NAME
            or self._count(attempt.address) >= FAILURES_PER_ADDRESS
        )

    def _count(self, key: Hashable) -> int:
        self._forget_old()
        return self._counts[key]

    def _forget_old(self) -> None:
        since = self._now() - WINDOW_SECONDS
        while self._recent and (
            self._recent[0][0] <= since or len(self._recent) > _MOST_FAILURES_KEPT
        ):
            _, attempt = self._recent.popleft()
            for key in (attempt, attempt.address):
                self._counts[key] -= 1
                if not self._counts[key]:
                    del self._counts[key]


class Waiting(Generic[T]):
    """The connections that have not signed in yet.

    Past a limit, an old one gives way. Refusing the new one would let idle connections keep
    everybody out.
    """

    def __init__(self) -> None:
        self._addresses: dict[T, str] = {}

    def add(self, connection: T, address: str) -> T | None:
        """Returns the connection that must be closed to make room, if any."""
        self._addresses[connection] = address
        ((busiest, count),) = Counter(self._addresses.values()).most_common(1)
        if count <= WAITING_PER_ADDRESS and len(self._addresses) <= WAITING_IN_ALL:
            return None
        oldest = next(each for each, source in self._addresses.items() if source == busiest)
        self.discard(oldest)
        return oldest

    def discard(self, connection: T) -> None:
        self._addresses.pop(connection, None)
