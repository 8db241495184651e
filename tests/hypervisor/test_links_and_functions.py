"""NVLink groups and wedged virtual functions, on the stand-in host."""

import pytest

from hypervisor.errors import HostError
from tests.hypervisor.test_nvidia import make
from tests.support.standin.cards import A100, L40S, T4, Card


def groups(host):
    return [set(card.nvlink_group) for card in host.inventory().cards]


def test_a_linked_pair_stays_known_while_its_links_are_down(stand_in):
    first, second, alone = (Card(A100, bus) for bus in (0x17, 0x3B, 0xAF))
    rig, host = stand_in(first, second, alone)
    assert groups(host) == [set()] * 3
    rig.host_os.link(first, second)
    expected = [{first.uuid, second.uuid}] * 2 + [set()]
    assert groups(host) == expected

    whole = make(host, first, "A100-PCIE-40GB-whole")
    assert groups(host) == expected
    host.remove_device(whole)
    second.mig_pending = True
    rig.reboot()
    assert groups(host) == expected

    first.links = second.links = ()
    second.mig_pending = False
    rig.reboot()
    assert groups(host) == [set()] * 3


def test_cards_that_are_linked_through_another_are_one_group(stand_in):
    cards = [Card(A100, bus) for bus in (0x17, 0x3B, 0xAF)]
    cards[0].links = cards[2].links = (cards[1].address,)
    _, host = stand_in(*cards)

    assert groups(host) == [{card.uuid for card in cards}] * 3


def test_the_cards_of_an_nvswitch_baseboard_are_one_group(stand_in):
    cards = [Card(A100, bus) for bus in (0x17, 0x3B, 0x5E)]
    rig, host = stand_in(*cards, Card(T4, 0xAF))
    rig.host_os.nvswitch = True

    assert groups(host) == [{card.uuid for card in cards}] * 3 + [set()]


def functions_used(host, card, times, profile="L40S-4Q"):
    used = set()
    for _ in range(times):
        device = make(host, card, profile)
        used |= set(card.vgpus)
        host.remove_device(device)
    return used


def test_a_function_that_refuses_what_the_next_one_takes_is_not_tried_again(stand_in):
    card = Card(L40S)
    card.sriov = True
    rig, host = stand_in(card)
    card.wedged = {wedged := card.functions[0]}

    make(host, card, "L40S-4Q")
    card.wedged.clear()

    assert wedged not in functions_used(host, card, 32)
    assert any(wedged in finding.text for finding in host.check())
    rig.reboot()
    assert not any(wedged in finding.text for finding in host.check())


def test_no_function_is_blamed_when_the_whole_card_refuses(stand_in):
    card = Card(L40S)
    card.sriov = True
    _, host = stand_in(card)
    card.wedged = set(card.functions)

    with pytest.raises(HostError, match="Input/output error"):
        make(host, card, "L40S-4Q")

    assert not any("out of use" in finding.text for finding in host.check())


def test_sriov_is_cycled_on_an_empty_card_once_too_few_functions_are_left(stand_in):
    card = Card(A100, mig_pending=True)
    rig, host = stand_in(card)
    avoided = set()
    # The card has 16 functions for 7 seats.
    for _ in range(10):
        device = make(host, card, "A100-1-5C")
        assert avoided.isdisjoint(card.vgpus)
        avoided |= set(card.vgpus)
        host.avoid_function(device.id)
        host.remove_device(device)
    assert not any(" -d " in command for command in rig.host_os.commands)

    for _ in range(7):
        make(host, card, "A100-1-5C")

    assert sum("sriov-manage -d" in command for command in rig.host_os.commands) == 1
