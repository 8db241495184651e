"""Finds the groups of cards that NVLink joins, which must be passed through together."""

from __future__ import annotations

from collections import Counter

from hypervisor.helper import parsing, pci
from hypervisor.helper.protocol import Card
from hypervisor.helper.survey import Survey

_CACHE_SECONDS = 3600


def groups(survey: Survey, cards: list[Card]) -> list[list[str]]:
    """Returns the sorted uids of each group. It updates the survey's cache of cards."""
    cards = [card for card in cards if card.ids.startswith(pci.NVIDIA)]
    if len(cards) < 2:
        return []
    _read_links(survey, cards)
    addresses = {card.address for card in cards}
    joined = []
    for card in cards:
        if cached := survey.state.cards.get(card.uid):
            # A far end that is no card is a switch, and a host's switches join all their cards.
            far_ends = (address if address in addresses else "switch" for address in cached.links)
            joined.append({card.address, *far_ends})
    if pci.has_nvswitch(survey.host):
        # Links to a switch are down until Fabric Manager has trained them. The cards of the
        # baseboard are then recognised by being of the host's most common model.
        ((ids, _),) = Counter(card.ids for card in cards).most_common(1)
        joined.append({"switch", *(card.address for card in cards if card.ids == ids)})
    merged: list[set[str]] = []
    for ends in joined:
        touching = [group for group in merged if group & ends]
        merged = [group for group in merged if not group & ends] + [ends.union(*touching)]
    found = (sorted(card.uid for card in cards if card.address in group) for group in merged)
    return sorted(uids for uids in found if len(uids) > 1)


def _read_links(survey: Survey, cards: list[Card]) -> None:
    """Updates the cached links of the cards that can show theirs.

    A link is down while a card at either end is in MIG mode or is passed through. It is forgotten
    only when both cards could show it and do not.
    """
    host, cached = survey.host, survey.state.cards
    readable = {
        card.address: cached[card.uid]
        for card in cards
        if card.uid in cached and not (card.mig or card.passed_through or card.problem)
    }
    boot = host.read("/proc/sys/kernel/random/boot_id")
    conditions = f"{boot} {int(host.uptime() // _CACHE_SECONDS)} {' '.join(readable)}"
    if all(card.links_read_in == conditions for card in readable.values()):
        return
    status, text = host.run("nvidia-smi", "nvlink", "-R")
    seen = parsing.nvlinks(text)
    unreadable = {card.address for card in cards} - set(readable)
    for card in readable.values():
        card.links_read_in = conditions
        if status == 0 and card.uuid in seen:
            card.links = sorted(seen[card.uuid] | unreadable.intersection(card.links))
