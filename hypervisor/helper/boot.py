"""The `prepare` verb, which the boot unit runs before any monitor has opened the cards.

A reboot turns SR-IOV off, and from Hopper on also MIG. Neither can be turned on again while a
monitor runs. Mixed sizes and the scheduler can, so they are left to the card's first booking.
"""

from __future__ import annotations

from hypervisor.helper import modes, monitors, nvidia, pci, sriov
from hypervisor.helper.host_os import HostOS, wait_until
from hypervisor.helper.nvidia import NvidiaTools
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import HelperError
from hypervisor.helper.survey import Survey

# On a host with many cards, the driver and the vGPU manager go on starting after their units have.
_DRIVER_SECONDS = 60
_SRIOV_ATTEMPTS = 15
_BIND_SECONDS = 180


def prepare(host: HostOS) -> list[str]:
    """Prepares every empty SR-IOV card, and returns their addresses.

    If a card fails, the others are prepared all the same, and then `HelperError` is raised.
    """
    cards = [c for c in pci.cards(host) if c.driver == "nvidia" and c.max_virtual_functions]
    if not cards or not nvidia.has_vgpu_driver(host):
        return []
    addresses = {card.address for card in cards}
    wait_until(host, lambda: addresses <= set(nvidia.list_gpus(host)[0]), _DRIVER_SECONDS)
    errors, prepared = [], []
    # A monitor that is ordered after the boot unit cannot start until this call has ended.
    with monitors.paused(host, wait_for_start=False):
        survey = Survey(host)
        for card in cards:
            try:
                if _prepare_card(survey, card):
                    prepared.append(card)
            except HelperError as error:
                errors.append(f"The card at {card.address} was not prepared. {error}")
        deadline = host.uptime() + _BIND_SECONDS
        for card in prepared:
            try:
                sriov.wait_for_all(card, deadline - host.uptime())
            except HelperError as error:
                errors.append(str(error))
    if errors:
        raise HelperError(" ".join(errors))
    return [card.address for card in prepared]


def _prepare_card(survey: Survey, function: PciFunction) -> bool:
    """Restores MIG mode and turns SR-IOV on. Returns False if the card is in use or needs none."""
    card = survey.describe(function)
    if card.problem:
        raise HelperError(card.problem)
    # A T4 has virtual functions too, but makes its vGPUs without them.
    host_mode = NvidiaTools(function.host, card.address).state().get("Host VGPU Mode")
    if card.devices or card.mechanism == "mdev" or host_mode == "Non SR-IOV":
        return False
    mig = survey.state.cards[card.uid].last_used_mig
    if modes.must_change_mig(card, function, mig):
        modes.set_mig(function, bool(mig))
    if not function.virtual_functions():
        sriov.turn_on(function, _SRIOV_ATTEMPTS)
    return True
