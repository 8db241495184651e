"""Starts and stops the self-test of a node, and takes it from one card to the next.

Each card's test is one task, whose step is in `services/scheduler/steps/self_test.py`. The cards go
one at a time, because a node's helper changes one card at a time, and bookings need it too.
"""

from collections import Counter
from dataclasses import dataclass
from uuid import uuid4

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import ENGLISH, N_, _, in_language, translate
from bookables.core.messages import Message
from bookables.db import db, require_writing, stop_reading, writing
from bookables.errors import Conflict, Invalid
from bookables.models.hardware import Card, CardProfile, Node
from bookables.models.people import User
from bookables.models.self_tests import CardTest, Outcome, ProfileTest, SelfTest
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.hardware import card_modes
from bookables.services.resources import inventory, self_test_blocks
from bookables.services.storage import host_specs
from hypervisor.errors import HostError
from hypervisor.model import Mode

STOPPED = N_("An admin stopped the test.")
WARNING = N_(
    "Nobody can book a card while it is tested. Its modes may change, and are put back afterwards."
)
UNFINISHED = (Outcome.WAITING, Outcome.RUNNING)


@dataclass(frozen=True)
class Candidate:
    """What a self-test that started now would do with one card."""

    card: Card
    profiles: list[str]
    why_skipped: str | None


def candidates(node: Node) -> list[Candidate]:
    return [
        Candidate(card, [r.profile for r in _enabled(card) if not _why_not(r)], _why_skipped(card))
        for card in node.cards
        if not card.removed
    ]


def read_node(node: Node) -> None:
    """Brings the node's cards up to date. It waits for the node, so web requests never call it."""
    config, asked_at = host_specs.config_of(node), clock.real_now()
    stop_reading()
    answer = host_specs.probe(config)
    with writing():
        if isinstance(answer, HostError):
            inventory.record_unreachable(node, str(answer))
        else:
            inventory.record_inventory(node, answer, asked_at)


def latest(node: Node) -> SelfTest | None:
    query = select(SelfTest).filter_by(node_id=node.id).order_by(SelfTest.id.desc())
    return db.session.scalar(query.limit(1))


def running(node: Node) -> SelfTest | None:
    test = latest(node)
    return test if test and test.finished_at is None else None


def start(actor: User | None, node: Node, card_ids: list[int] | None = None) -> SelfTest:
    """Starts a self-test of the node. With `card_ids`, its other cards are skipped.

    A page or a command passes the cards that it asked about, since others may be idle by now.
    """
    permissions.require_admin(actor)
    with writing():
        if not set(card_ids or ()) <= {card.id for card in node.cards}:
            raise Invalid({"card_ids": _("Choose cards of %(node)s.", node=node.name)})
        if running(node):
            raise Conflict(_("A self-test of %(node)s is already running.", node=node.name))
        if node.error:
            raise Conflict(
                _("%(node)s is not answering. %(error)s", node=node.name, error=node.error)
            )
        if node.cards_error and not node.cards:
            raise Conflict(
                _(
                    "The cards of %(node)s cannot be read. %(error)s",
                    node=node.name,
                    error=node.cards_error,
                )
            )
        test = SelfTest(node=node, started_at=clock.now())
        db.session.add(test)
        # The reasons for skipping are stored, for readers of any language.
        with in_language(ENGLISH):
            for each in candidates(node):
                run = CardTest(card=each.card, outcome=Outcome.WAITING)
                run.profiles = [_profile_test(row) for row in _enabled(each.card)]
                test.cards.append(run)
                chosen = card_ids is None or each.card.id in card_ids
                if reason := each.why_skipped or (None if chosen else N_("It was not chosen.")):
                    skip_card(run, reason)
        if all(run.outcome is Outcome.SKIPPED for run in test.cards):
            refusal = _("%(node)s has no card that can be tested now.", node=node.name)
            reasons = (f"{run.card.label}: {translate(run.reason or '')}" for run in test.cards)
            raise Conflict(" ".join([refusal, *reasons]))
        events.log(actor, Message("hardware_event.self_test_started", node=node.name))
        go_on(test)
        return test


def stop(actor: User | None, node: Node) -> SelfTest:
    """Skips the cards that are waiting, and has the one under test cleaned up."""
    permissions.require_admin(actor)
    with writing():
        if (test := running(node)) is None:
            raise Conflict(_("No self-test of %(node)s is running.", node=node.name))
        if not test.stopped:
            test.stopped = True
            events.log(actor, Message("hardware_event.self_test_stopped", node=node.name))
        for run in test.cards:
            if run.outcome is Outcome.WAITING:
                skip_card(run, STOPPED)
        if not any(run.outcome is Outcome.RUNNING for run in test.cards):
            task_schedule.skip(pending_tasks(node.id), STOPPED)
            go_on(test)
        return test


def pending_tasks(node_id: int) -> list[Task]:
    return [*task_schedule.pending_tasks(Task.node_id == node_id, Task.kind == TaskKind.SELF_TEST)]


def current_card(test: SelfTest) -> CardTest | None:
    return next((run for run in test.cards if run.outcome in UNFINISHED), None)


def go_on(test: SelfTest) -> None:
    """Schedules the test of the next card, or finishes the self-test if none is left."""
    require_writing()
    if run := current_card(test):
        task_schedule.self_test_soon(run.card)
        return
    test.finished_at = clock.now()
    counts = Counter(each.outcome for run in test.cards for each in run.profiles)
    counts[Outcome.FAILED] += sum(
        r.outcome is Outcome.FAILED and bool(r.reason) for r in test.cards
    )
    totals = {key.value: counts[key] for key in (Outcome.PASSED, Outcome.FAILED, Outcome.SKIPPED)}
    events.log(None, Message("hardware_event.self_test_ended", node=test.node.name, **totals))


def skip_card(run: CardTest, reason: str) -> None:
    run.outcome, run.reason, run.stage = Outcome.SKIPPED, reason, None
    skip_profiles(run, reason)


def skip_profiles(run: CardTest, reason: str) -> None:
    """Skips the card's profiles that have not begun."""
    for each in run.profiles:
        if each.outcome is Outcome.WAITING:
            each.outcome, each.reason = Outcome.SKIPPED, reason


def _enabled(card: Card) -> list[CardProfile]:
    """Returns the enabled profiles. Those of one mode are together, since a change is slow."""
    order = (Mode.TIME_SLICING, Mode.MEMORY_SLICING, Mode.MIG, Mode.EXCLUSIVE)
    enabled = (row for row in card.profiles if row.enabled)
    return sorted(enabled, key=lambda row: order.index(Mode(row.mode)))


def _why_skipped(card: Card) -> str | None:
    reasons = [_why_not(row) for row in _enabled(card)]
    if not reasons:
        unread = f"{_('It cannot be read.')} {card.unreadable}" if card.unreadable else None
        return unread or _("No profile is enabled on it.")
    return reasons[0] if all(reasons) else self_test_blocks.why_not_idle(card)


def _why_not(row: CardProfile) -> str | None:
    """Returns why a booking could not have this profile on its card alone, or None."""
    if not card_modes.allows(row.card.chosen_mode, row.mode):
        return _("The card's mode does not allow %(profile)s.", profile=row.profile)
    if row.mode == Mode.EXCLUSIVE and row.card.nvlink_group:
        return _("NVLink joins the card to others, and they are passed through only together.")
    return None


def _profile_test(row: CardProfile) -> ProfileTest:
    has_slots = row.mode == Mode.MIG or row.card.chosen_mode == Mode.MEMORY_SLICING
    reason = _why_not(row)
    return ProfileTest(
        profile=row.profile,
        # The driver takes the first slot unasked, so only a later one shows that placing works.
        slot=row.starts[-1] if has_slots and row.starts else None,
        device_uuid=str(uuid4()),
        outcome=Outcome.SKIPPED if reason else Outcome.WAITING,
        reason=reason,
    )
