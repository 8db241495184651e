"""Lets desktops run without a GPU, in the memory that no booking needs.

Nothing is booked for them. A booking is accepted as if they were not there, and they are then
warned and stopped in time for it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import func, select

from bookables import clock
from bookables.core.i18n import _, in_language
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.messages import Message
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Load, Span, levels
from bookables.db import (
    db,
    fetch_all,
    fetch_one,
    fetch_rows,
    once_a_transaction,
    require_writing,
    writing,
)
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.cpu_sessions import CpuSession
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.set_aside import Duty
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, isolation, task_schedule, wording
from bookables.services.base.site import get_site, zone_of
from bookables.services.capacity import snapshot
from bookables.services.priorities import rules
from bookables.services.storage import storage_pools

# The owner is warned this long before the shutdown.
WARNING = 10 * MINUTE
# A guest has this long to shut down when a booking needs its memory at once, as with Start now.
SHORTEST_NOTICE = timedelta(seconds=30)
# A guest is forced off this long before the booking that needs its memory.
_MARGIN = timedelta(seconds=10)
# A start is refused if the desktop would have to shut down within this time.
_SHORTEST_RUN = 5 * MINUTE
_LOOK_AHEAD = 120 * MINUTE
_NODES = select(Desktop.node_id).join(CpuSession).distinct()


def of(desktop: Desktop) -> CpuSession | None:
    return fetch_one(select(CpuSession).filter_by(desktop_id=desktop.id))


def allowing_rule(desktop: Desktop) -> RuleTerms | None:
    """Returns the rule for the desktop's usual GPU, if it allows a start without one."""
    rule = rules.rule_for(desktop.owner, desktop.resource) if desktop.owner.active else None
    return rule if rule and rule.no_gpu_minutes else None


def begin(desktop: Desktop) -> None:
    """Records that the desktop is to start without a GPU, or raises `Conflict` with the reason."""
    require_writing()
    node, now = desktop.node, clock.now()
    _drop_finished(fetch_all(select(CpuSession)))
    if of(desktop):
        return
    session = CpuSession(desktop=desktop, memory_mib=desktop.memory_mib)
    if not desktop.cpu_fallback:
        rule = allowing_rule(desktop)
        if rule is None or rule.no_gpu_minutes is None:
            raise Conflict(_("This desktop has no GPU just now. Use Start now, or book a time."))
        if node.drained or node.deleted_at or node.error:
            raise Conflict(_("Its node, %(node)s, starts no desktops just now.", node=node.name))
        running = select(func.count(CpuSession.id)).filter_by(rule_id=rule.id)
        if fetch_rows(running)[0][0] >= rule.no_gpu_items:
            raise Conflict(
                _(
                    "Your rule, “%(rule)s”, lets %(no_gpu_items)s desktops run without a GPU at "
                    "once, for all of its people together, and that many do. Try again later.",
                    rule=rule.name,
                    no_gpu_items=rule.no_gpu_items,
                )
            )
        session.rule_id, session.ends_at = rule.id, now + rule.no_gpu_minutes * MINUTE
    db.session.add(session)
    db.session.flush()
    sessions = _on(node)
    needed_at = _Memory(node, sessions).first_shortages()[session]
    if needed_at and needed_at < now + _SHORTEST_RUN + _grace():
        raise Conflict(
            _(
                "The memory of %(node)s is in use or booked. Try again later, or book a time.",
                node=node.name,
            )
        )
    _set_times(session, needed_at)


def watch() -> None:
    """Warns and stops the desktops whose time is up. The scheduler calls this every few seconds."""
    isolation.for_each(Duty.WATCH_CPU_SESSIONS, fetch_all(_NODES), _review)


def hold_memory_needed_by(booking: Booking) -> bool:
    """Whether the booking must wait for desktops without a GPU. They are then told to shut down."""
    require_writing()
    return booking.node_id in _nodes_with_sessions() and _review(booking.node_id)


def end(session: CpuSession) -> None:
    require_writing()
    waiting = (Task.node_id == session.desktop.node_id, Task.kind == TaskKind.ATTACH)
    db.session.delete(session)
    task_schedule.recheck_now(*waiting)


@once_a_transaction
def _nodes_with_sessions() -> frozenset[int]:
    return frozenset(fetch_all(_NODES))


def _review(node_id: int) -> bool:
    """Brings the node's sessions up to date, and returns whether its memory is short now."""
    with writing():
        node = db.session.get_one(Node, node_id)
        if not (sessions := _drop_finished(_on(node))):
            return False
        shortages = _Memory(node, sessions).first_shortages()
        for session, needed_at in shortages.items():
            _set_times(session, needed_at)
            if session.shutdown_at:
                _warn_and_stop(session, session.shutdown_at)
        return any(at and at <= clock.now() for at in shortages.values())


def _on(node: Node) -> Sequence[CpuSession]:
    query = select(CpuSession).join(Desktop).where(Desktop.node_id == node.id)
    return fetch_all(query.order_by(CpuSession.id))


def _drop_finished(sessions: Sequence[CpuSession]) -> list[CpuSession]:
    """Ends the sessions whose desktops are off or have a GPU, and returns the others."""
    ids = [session.desktop_id for session in sessions]
    active = select(Booking.desktop_id).filter_by(state=BookingState.ACTIVE)
    with_gpu = set(fetch_all(active.where(Booking.desktop_id.in_(ids))))
    starting = task_schedule.pending_tasks(Task.desktop_id.in_(ids), Task.kind == TaskKind.POWER_ON)
    left = []
    for session in sessions:
        is_on = not session.desktop.power.is_off or any(
            t.desktop is session.desktop for t in starting
        )
        if is_on and session.desktop_id not in with_gpu:
            left.append(session)
        else:
            end(session)
    return left


class _Memory:
    """What a node's bookings and its desktops without a GPU need of its memory, from now on."""

    def __init__(self, node: Node, sessions: Sequence[CpuSession]) -> None:
        now = clock.now()
        self._window, self._sessions = Span(now, now + _LOOK_AHEAD), sessions
        ledger = snapshot.load_ledger([node], self._window)
        self._budget = ledger.memory.get(node.id)
        self._holds = [hold for hold in ledger.holds if hold.node_id == node.id]
        own = select(Booking.id, Booking.desktop_id).where(
            Booking.desktop_id.in_([session.desktop_id for session in sessions]),
            Booking.state.in_(HOLDING),
        )
        self._desktop_of = {row.id: row.desktop_id for row in fetch_rows(own)}

    def first_shortages(self) -> dict[CpuSession, datetime | None]:
        """Returns when each session's memory is first needed. The newest gives way first."""
        loads: list[Load] = [(hold.span, hold.memory_mib) for hold in self._holds]
        found: dict[CpuSession, datetime | None] = dict.fromkeys(self._sessions)
        if self._budget is None:
            return found
        for session in self._sessions:
            # A desktop that is late to shut down still has its memory.
            end = max(session.ends_at or self._window.end, self._window.start + MINUTE)
            span = Span(self._window.start, min(end, self._window.end))
            steps = levels([*loads, *self._loads_of(session, span)], span)
            found[session] = next((s.start for s, used in steps if used > self._budget), None)
            loads += self._loads_of(session, Span(span.start, found[session] or span.end))
        return found

    def _loads_of(self, session: CpuSession, span: Span) -> list[Load]:
        """Returns the session's memory, less what its desktop's own bookings already count."""
        own = (h for h in self._holds if self._desktop_of.get(h.booking_id) == session.desktop_id)
        counted = [
            (hold.span.clipped(span), -min(hold.memory_mib, session.memory_mib))
            for hold in own
            if hold.span.overlaps(span)
        ]
        return [(span, session.memory_mib), *counted] if span.start < span.end else []


def _grace() -> timedelta:
    return timedelta(seconds=get_site().grace_seconds)


def _set_times(session: CpuSession, needed_at: datetime | None) -> None:
    now, before = clock.now(), session.force_off_at
    force_off_at = session.ends_at
    if needed_at:
        # A guest that has been told a time is not given more, however often this runs.
        soonest = min(now + SHORTEST_NOTICE, before or now + SHORTEST_NOTICE)
        early = max(needed_at - _MARGIN, soonest)
        force_off_at = min(early, force_off_at or early)
    has_begun = session.shutdown_at and session.shutdown_at <= now
    if force_off_at == before or (has_begun and before and (force_off_at or before) >= before):
        return
    session.force_off_at, session.warned_at = force_off_at, None
    # As with a booking, the shutdown takes at most a quarter of a short session.
    allowed = _grace() if needed_at or not force_off_at else min(_grace(), (force_off_at - now) / 4)
    session.shutdown_at = force_off_at and max(force_off_at - allowed, now)


def _warn_and_stop(session: CpuSession, shutdown_at: datetime) -> None:
    desktop, now = session.desktop, clock.now()
    if now >= shutdown_at - WARNING and session.warned_at is None:
        session.warned_at = now
        key = "desktop.memory_needed" if session.is_cut_short else "desktop.cpu_session_ending"
        warning = Message(key, desktop=desktop.name, when=shutdown_at)
        events.notify(desktop.owner_id, "ending", warning, path=f"/desktops/{desktop.id}")
        if desktop.has_agent:
            with in_language(desktop.owner.mail_language):
                text = wording.word(warning, zone_of(desktop.owner))
            task = Task(kind=TaskKind.TELL_GUEST, desktop=desktop, node=desktop.node, note=text)
            storage_pools.schedule_now(task)
    ending = (Task.desktop_id == desktop.id, Task.kind == TaskKind.END_CPU_SESSION)
    if now >= shutdown_at and not task_schedule.pending_tasks(*ending):
        task_schedule.request_desktop_action(desktop, TaskKind.END_CPU_SESSION)
