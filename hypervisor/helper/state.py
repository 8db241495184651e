"""The files in which the helper keeps its claims and its cache of cards between calls."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field

from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import UnexpectedOutput, VgpuType

# The claims are under /run, so a reboot removes them along with the devices.
_CLAIMS = "/run/bookables-helper/claims.json"
_CARDS = "/var/lib/bookables-helper/cards.json"


@dataclass
class Claim:
    """The helper's note that a device belongs to a site, since the kernel tracks no owner.

    It is saved before the device is created, so that an interrupted creation can be undone. The
    field names are stored in the claims file, and must not change.
    """

    id: str
    site: str
    card: str
    # The profile is empty for a passed-through card.
    profile: str
    made_at: float
    type_id: str = ""
    slot: int | None = None
    instance_profile: int | None = None
    # The address of the PCI function that carries the vGPU.
    parent: str | None = None
    # For a passed-through card, the driver that each function had before, by address.
    drivers: dict[str, str | None] = field(default_factory=dict)
    finished: bool = False


@dataclass
class CachedCard:
    """What NVIDIA's tools have reported about a card so far.

    The tools show nothing of a passed-through card, and may show only the profiles of a card's
    present mode, so the rest must come from this cache.
    """

    uuid: str
    address: str
    ids: str
    model: str
    vram_mib: int | None
    has_mig: bool = False
    mechanism: str = "sriov"
    types: list[VgpuType] = field(default_factory=list)
    # The driver version, MIG mode, mechanism and hour in which `types` was read. The types are read
    # again when any of these changes.
    read_in: str = ""
    # Whether the helper's last vGPU on the card was MIG-backed. It is None before the first.
    last_used_mig: bool | None = None
    # The addresses at the far ends of the card's NVLinks, and when they were read.
    links: list[str] = field(default_factory=list)
    links_read_in: str = ""


class HelperState:
    """The claims and cached cards, loaded from their files."""

    def __init__(self, host: HostOS) -> None:
        self._host = host
        text = host.read(_CLAIMS) or '{"claims": [], "last": {}}'
        try:
            saved = json.loads(text)
            self.claims = {row["id"]: Claim(**row) for row in saved["claims"]}
            # For each card's address, the virtual function that was used last.
            self.last_used_function: dict[str, str] = dict(saved["last"])
        except (ValueError, TypeError, KeyError):
            raise UnexpectedOutput(_CLAIMS, text) from None
        self._cards_text = host.read(_CARDS) or "[]"
        try:
            self.cards = {
                row["uuid"]: CachedCard(**{**row, "types": [VgpuType(**t) for t in row["types"]]})
                for row in json.loads(self._cards_text)
            }
        except (ValueError, TypeError, KeyError):
            # This file is only a cache, so a damaged one is ignored.
            self.cards = {}

    def claims_on(self, address: str) -> list[Claim]:
        return [claim for claim in self.claims.values() if claim.card == address]

    def save_claim(self, claim: Claim) -> None:
        self.claims[claim.id] = claim
        self._save_claims()

    def delete_claim(self, claim: Claim) -> None:
        self.claims.pop(claim.id, None)
        self._save_claims()

    def remember_mig(self, uid: str, mig: bool | None) -> None:
        """Records the MIG mode that the card is to have after a reboot."""
        if cached := self.cards.get(uid):
            cached.last_used_mig = mig
            self.save_cards()

    def save_cards(self) -> None:
        text = json.dumps([asdict(card) for card in self.cards.values()])
        if text != self._cards_text:
            self._host.save(_CARDS, text)
            self._cards_text = text

    def _save_claims(self) -> None:
        claims = [asdict(claim) for claim in self.claims.values()]
        self._host.save(_CLAIMS, json.dumps({"claims": claims, "last": self.last_used_function}))
