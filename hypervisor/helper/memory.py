"""What the helper remembers between calls."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field

from hypervisor.helper.machine import Machine
from hypervisor.helper.wire import Unreadable, VgpuType

# Lost in a reboot, as the devices are.
_CLAIMS = "/run/bookables-helper/claims.json"
_CARDS = "/var/lib/bookables-helper/cards.json"


@dataclass
class Claim:
    """Saved before a device is made. The kernel does not say whose a virtual function is."""

    id: str
    site: str
    card: str
    # Empty for the whole card.
    profile: str
    made_at: float
    type_id: str = ""
    slot: int | None = None
    instance_profile: int | None = None
    # The function that carries the vGPU.
    parent: str | None = None
    # For the whole card, the driver that each function had.
    drivers: dict[str, str | None] = field(default_factory=dict)
    finished: bool = False


@dataclass
class KnownCard:
    """NVIDIA's tools show nothing of a passed-through card, and only part of any other."""

    uuid: str
    address: str
    ids: str
    model: str
    vram_mib: int | None
    has_mig: bool = False
    mechanism: str = "sriov"
    types: list[VgpuType] = field(default_factory=list)
    # The state in which `types` was read.
    read_in: str = ""


class Memory:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        text = machine.read(_CLAIMS) or '{"claims": [], "last": {}}'
        try:
            saved = json.loads(text)
            self.claims = {row["id"]: Claim(**row) for row in saved["claims"]}
            # The virtual function that each card used last.
            self.last: dict[str, str] = dict(saved["last"])
        except (ValueError, TypeError, KeyError):
            raise Unreadable(_CLAIMS, text) from None
        self._cards_text = machine.read(_CARDS) or "[]"
        try:
            self.cards = {
                row["uuid"]: KnownCard(**{**row, "types": [VgpuType(**t) for t in row["types"]]})
                for row in json.loads(self._cards_text)
            }
        except (ValueError, TypeError, KeyError):
            # It is only a cache.
            self.cards = {}

    def claims_on(self, address: str) -> list[Claim]:
        return [claim for claim in self.claims.values() if claim.card == address]

    def keep(self, claim: Claim) -> None:
        self.claims[claim.id] = claim
        self._save_claims()

    def drop(self, claim: Claim) -> None:
        self.claims.pop(claim.id, None)
        self._save_claims()

    def save_cards(self) -> None:
        text = json.dumps([asdict(card) for card in self.cards.values()])
        if text != self._cards_text:
            self._machine.save(_CARDS, text)
            self._cards_text = text

    def _save_claims(self) -> None:
        claims = [asdict(claim) for claim in self.claims.values()]
        self._machine.save(_CLAIMS, json.dumps({"claims": claims, "last": self.last}))
