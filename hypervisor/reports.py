"""The hardware report that the node agent, the cluster readers and the workers all produce.

A value of None means "not reported", and never zero.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from hypervisor.helper.protocol import CardHealth
from hypervisor.model import Inventory


@dataclass(frozen=True)
class GpuGroup:
    """One card, or all of a host's cards of one model."""

    model: str | None = None
    # The number of physical cards.
    cards: int | None = None
    vram_mib: int | None = None
    # How many slices of each kind the cards are divided into, such as {"MIG 1g.5gb": 7}.
    slices: Mapping[str, int] = field(default_factory=dict)
    simulated: bool = False
    # Why the card could not be read.
    problem: str | None = None
    utilisation_percent: int | None = None
    celsius: int | None = None
    uncorrected_errors: int | None = None


@dataclass(frozen=True)
class Report:
    """One host's GPUs, processors, memory and software."""

    gpus: Sequence[GpuGroup] | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    system: str | None = None
    # The program that reports, with its version.
    software: str | None = None
    # Why the host's GPUs could not be read.
    problem: str | None = None
    # Only clusters report these. `closed` says why the host takes no new jobs, and `silent` is true
    # if the cluster finds it unreachable.
    closed: str | None = None
    silent: bool = False

    @property
    def cards(self) -> int | None:
        """The number of physical cards, or None if any part of the count is unknown."""
        counts = [None] if self.gpus is None else [group.cards for group in self.gpus]
        return None if None in counts else sum(filter(None, counts))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Report":
        groups = stored.get("gpus")
        values: dict[str, Any] = {
            "gpus": None if groups is None else [GpuGroup(**g) for g in groups]
        }
        return cls(**{**stored, **values})


def report_of(inventory: Inventory, health: Sequence[CardHealth] = ()) -> Report:
    """Builds the report of a libvirt host, with one entry for each card."""
    if inventory.problem:
        return Report(memory_mib=inventory.memory_mib, problem=inventory.problem)
    by_uid = {card.uid: card for card in health}
    groups = []
    for card in inventory.cards:
        state = by_uid.get(card.uid) or CardHealth(card.uid, card.address)
        groups.append(
            GpuGroup(
                card.model,
                1,
                card.vram_mib,
                simulated=card.simulated,
                problem=card.problem,
                utilisation_percent=state.utilisation_percent,
                celsius=state.celsius,
                uncorrected_errors=state.uncorrected_errors,
            )
        )
    return Report(groups, memory_mib=inventory.memory_mib)
