"""The page on which admins and managers see the scheduler's tasks, and retry them."""

from flask import Blueprint, flash, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select, true

from bookables import broker, clock
from bookables.core.i18n import _, pgettext, translate
from bookables.models.desktops import Desktop
from bookables.models.tasks import Part, Task, TaskKind, TaskState
from bookables.services.base import isolation, outages, wording
from bookables.services.scheduler import task_admin
from bookables.web.base.formatting import zone
from bookables.web.base.forms import flashing_errors, go_back
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
from bookables.web.bookings.links import booking_url

blueprint = Blueprint("scheduler", __name__, url_prefix="/admin/scheduler")


def _subject(task: Task) -> str:
    """Names what a task works on: its desktop, profile and card, or else its node."""
    card = task.card.label if task.card else None
    where = [task.desktop.name if task.desktop else None, task.profile, card]
    return ", ".join(filter(None, where)) or (task.node.name if task.node else "")


def _set_aside() -> list[dict[str, object]]:
    """Describes each row that background work has set aside."""
    return [
        {
            "duty": wording.word(isolation.duty_name(entry), zone()),
            "row": wording.word(isolation.row_name(entry), zone()),
            "url": booking_url(entry.row_id) if isolation.row_kind(entry) == "booking" else None,
            "entry": entry,
        }
        for entry in isolation.visible_rows(actor())
    ]


@blueprint.get("")
def index() -> ResponseReturnValue:
    tabs = {
        "coming": Task.state == TaskState.PENDING,
        "past": (Task.state != TaskState.PENDING) & (Task.due_at <= clock.now()),
        "trouble": Task.error.is_not(None) & (Task.state != TaskState.SKIPPED),
        "all": true(),
    }
    tab = asked if (asked := request.args.get("tab")) in tabs else "coming"
    query = task_admin.visible_tasks(actor()).where(tabs[tab])
    unjoined = select(Task).where(tabs[tab]) if actor().is_admin else None

    def due(task: Task) -> object:
        return task.run_at if task.kind in task_admin.RECURRING_KINDS else task.due_at

    columns = [
        Column(
            "due",
            pgettext("a task", "Due"),
            due,
            Task.run_at if tab == "coming" else Task.due_at,
            "second",
        ),
        Column("kind", _("Task"), lambda task: task_admin.label_of(task.kind), Task.kind),
        Column(
            "subject",
            pgettext("a task", "For"),
            _subject,
            Desktop.name,
            link=lambda t: booking_url(t.booking_id),
        ),
        Column("state", _("State"), lambda task: task.state, Task.state, "state"),
        Column("attempts", _("Attempts"), task_admin.attempts, Task.failures),
        Column("delay", _("Delay (s)"), task_admin.delay_seconds, task_admin.delay_in_sql()),
        Column(
            "note",
            _("Error or note"),
            lambda t: translate(t.error) if t.error else task_admin.note_of(t, zone()),
            func.coalesce(Task.error, Task.note),
        ),
    ]
    kinds = {kind.value: task_admin.label_of(kind) for kind in TaskKind}
    filters = [
        Filter("from", _("From"), lambda at: Task.due_at >= at, is_time=True),
        Filter("to", _("To"), lambda at: Task.due_at < at, is_time=True),
        Filter("kind", _("Task"), lambda kind: Task.kind == kind, kinds),
        Filter("state", _("State"), lambda state: Task.state == state, choices(TaskState)),
    ]
    search = [Desktop.name, Task.profile, Task.error, Task.note]
    order = "due" if tab == "coming" else "-due"
    return Table(
        "tasks", query, columns, order, search, filters, Task.id, unjoined=unjoined
    ).respond(
        "scheduler/index.html",
        tab=tab,
        beats={
            part: last for part, last in outages.last_heartbeats().items() if part != Part.REDIS
        },
        redis_answers=broker.is_reachable(),
        set_aside=_set_aside(),
        delay_seconds=task_admin.delay_seconds,
        safe_action=task_admin.safe_action,
    )


@blueprint.post("/<id:task_id>/run")
def run(task_id: int) -> ResponseReturnValue:
    with flashing_errors():
        task = task_admin.run_again(actor(), task_id)
        flash(_("“%(task)s” runs next.", task=task_admin.label_of(task.kind)), "success")
    return go_back(url_for(".index"))
