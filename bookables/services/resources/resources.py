"""An admin's changes to the nodes, cards, profiles and resources that the site offers."""

import re
from collections.abc import Collection, Sequence

from sqlalchemy import select

from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.messages import Message
from bookables.core.text import number_problem, text_problem
from bookables.db import db, fetch_all, require_writing, writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, Node, SimulatedCard
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.bookings import transitions
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames
from bookables.services.storage import storage_pools
from hypervisor.catalog import CARD_MODELS

SIMULATED_MODELS = tuple(CARD_MODELS)
MOST_SIMULATED_CARDS = 64
# A URI's parameters can name a program to run, so only the site file may give parameters.
_PLAIN_URI = re.compile(
    r"local|simulated|qemu(\+(ssh|tls|tcp))?://((\w[\w.-]*@)?\w[\w.-]*(:\d+)?)?/(system|session)",
    re.ASCII,
)


def uri_problem(uri: str) -> str | None:
    if len(uri) <= max_lengths.ADDRESS and _PLAIN_URI.fullmatch(uri):
        return None
    return _(
        "Use local, simulated, or a URI such as qemu+ssh://user@host/system. "
        "One with parameters can be set in a site file."
    )


def add_node(actor: User, name: str, uri: str, simulated: Sequence[str] = ()) -> Node:
    """Adds a node, whose cards a worker then reads.

    `simulated` has the name of a model for each simulated card.
    """
    with writing():
        permissions.require_admin(actor)
        problems = {"name": text_problem(name, max_lengths.NAME)}
        if not problems["name"] and catalog.find_node(name):
            problems["name"] = _("Another node has this name.")
        problems["uri"] = uri_problem(uri)
        if set(simulated) - set(SIMULATED_MODELS) or len(simulated) > MOST_SIMULATED_CARDS:
            problems["simulated"] = _(
                "Choose up to %(most)s of: %(models)s.",
                most=MOST_SIMULATED_CARDS,
                models=", ".join(SIMULATED_MODELS),
            )
        elif uri == "simulated" and not simulated:
            problems["simulated"] = _("A simulated node needs simulated cards.")
        raise_if_invalid(problems)
        fleet = catalog.fleet_named(catalog.DEFAULT_FLEET)
        cards = [SimulatedCard(model=model, profiles=[]) for model in simulated]
        node = catalog.new_node(name, uri=uri, fleet=fleet, simulated_cards=cards)
        db.session.add(node)
        db.session.flush()
        task_schedule.inspect_soon(node)
        events.log(actor, Message("hardware_event.node_added", node=name))
        return node


def change_resource(
    actor: User, resource_id: int, values: dict[str, object], share: ShareNames | None
) -> None:
    """Changes a resource. `values` may hold `name`, `description`, `family` and `seat_cap`."""
    with site_change(actor, Message("cause.seat_cap_lowered")):
        resource = catalog.get_resource(actor, resource_id)
        changes = events.assign(resource, values)
        raise_if_invalid(
            {
                "name": text_problem(resource.name, max_lengths.DISPLAY_NAME),
                "description": text_problem(
                    resource.description, max_lengths.DESCRIPTION, required=False
                ),
                "family": text_problem(resource.family, max_lengths.NAME),
                "seat_cap": number_problem(resource.seat_cap or 0, 0, 1_000_000),
            }
        )
        if share is not None:
            changes |= share_lists.replace(resource.share_list, share)
        if changes:
            events.log(
                actor,
                Message("hardware_event.resource_changed", profile=resource.profile),
                changes=changes,
            )


def set_profiles(actor: User, card_id: int, profiles: Collection[str]) -> None:
    """Enables these profiles on the card, and disables its others.

    A session on a profile that is disabled runs to its end. The plans that pin the card to such a
    profile are removed.
    """
    with site_change(actor, Message("cause.profiles_changed")) as change:
        card = catalog.get_card(actor, card_id)
        if unknown := set(profiles) - {row.profile for row in card.profiles}:
            raise Invalid(
                {
                    "profiles": _(
                        "%(card)s does not offer %(profile)s.",
                        card=card.label,
                        profile=min(unknown),
                    )
                }
            )
        before = [row.profile for row in card.profiles if row.enabled]
        for row in card.profiles:
            if row.enabled != (row.profile in profiles):
                kind = TaskKind.DELETE_PROFILE if row.enabled else TaskKind.ENABLE_PROFILE
                _schedule_card_task(card, kind, row.profile)
                row.enabled = False
        catalog.enable([row for row in card.profiles if row.profile in profiles])
        after = [row.profile for row in card.profiles if row.enabled]
        if before != after:
            event = Message("hardware_event.profiles_changed", card=card.label, node=card.node.name)
            events.log(actor, event, changes={"profiles": [before, after]})
            change.check_cards([card.id])


def set_removed(actor: User, card_id: int, removed: bool) -> None:
    """Takes a card out of service, which ends its sessions, or puts it back."""
    cause = Message("cause.card_removed")
    with site_change(actor, cause) as change:
        card = catalog.get_card(actor, card_id)
        if not events.assign(card, {"removed": removed}):
            return
        key = "hardware_event.card_removed" if removed else "hardware_event.card_put_back"
        events.log(actor, Message(key, card=card.label, node=card.node.name))
        if removed:
            end_sessions(actor, card, cause, EndReason.CARD_CHANGED)
            _schedule_card_task(card, TaskKind.REMOVE_CARD)
            change.check_cards([card.id])


def sessions_on(card_ids: Collection[int]) -> Sequence[Booking]:
    """Returns the bookings that have a session on these cards and are not already ending."""
    seated = select(Seat.booking_id).where(Seat.card_id.in_(card_ids))
    running = (Booking.state == BookingState.ACTIVE) & Booking.end_reason.is_(None)
    return fetch_all(select(Booking).where(running, Booking.id.in_(seated)))


def end_sessions(actor: User, card: Card, cause: Message, why: EndReason) -> None:
    require_writing()
    for booking in sessions_on([card.id]):
        transitions.end(actor, booking, cause, why)


def card_and_node_name(card: Card) -> str:
    """Names the card together with its node, for messages."""
    return _("%(card)s on %(node)s", card=card.label, node=card.node.name)


def _schedule_card_task(card: Card, kind: TaskKind, profile: str | None = None) -> None:
    storage_pools.schedule_now(Task(kind=kind, card=card, node=card.node, profile=profile))
