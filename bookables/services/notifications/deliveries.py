"""Sends the queued mail and webhook calls, and retries those that fail.

The mail server and each webhook get one batch at a time, so a slow one delays no other.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from email.message import EmailMessage

from sqlalchemy import Select, bindparam, delete, select, update
from sqlalchemy.orm import defer, joinedload

from bookables import clock
from bookables.core.i18n import N_, _
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, require_writing, stop_reading, writing
from bookables.errors import Conflict, NotFound, Unreachable
from bookables.models.deliveries import Delivery, DeliveryState
from bookables.models.password_links import LinkKind
from bookables.models.people import User
from bookables.models.set_aside import Duty
from bookables.services.base import events, isolation, outbox, permissions
from bookables.services.notifications import link_mail, mail, smtp, webhooks
from bookables.services.people import campus_servers, forgotten_passwords

log = logging.getLogger(__name__)

# A lease is longer than connecting and sending one message can take. Each message renews it.
LEASE = timedelta(minutes=3)
MAX_BATCH_SIZE = 1000
# Invitations go last in a batch, and only this many, so a whole roster holds up no other mail.
INVITATIONS_PER_BATCH = 50
# These are the waits after each failure. Together they come to about a day.
RETRY_MINUTES = (0.5, 2, 5, 15, 30, 60, 120, 240, 480, 480)
KEPT_FOR = timedelta(days=30)
_INTERNAL_ERROR = N_("An internal error. See the worker's log.")
_PENDING = Delivery.state == DeliveryState.PENDING
_DUE = (
    select(Delivery.webhook_id, Delivery.id)
    .where(_PENDING, Delivery.run_at <= bindparam("now"))
    .order_by(Delivery.user_id, Delivery.id)
)
_IS_INVITATION = Delivery.kind == LinkKind.INVITATION
_DUE_IN_TURN = (
    _DUE.where(~_IS_INVITATION),
    _DUE.where(_IS_INVITATION).limit(INVITATIONS_PER_BATCH),
)
_LEASED = select(Delivery.webhook_id).where(Delivery.claimed_until > bindparam("now"))


@dataclass(frozen=True)
class Batch:
    """The due deliveries for one webhook, or for the mail server."""

    # A batch of mail has no webhook.
    webhook_id: int | None
    ids: Sequence[int]


def listing(actor: User) -> Select[Delivery]:
    permissions.require_admin(actor)
    query = select(Delivery).outerjoin(Delivery.user).outerjoin(Delivery.webhook)
    return query.options(joinedload(Delivery.user), joinedload(Delivery.webhook))


def retry(actor: User, delivery_id: int) -> None:
    with writing():
        delivery = db.session.scalar(listing(actor).where(Delivery.id == delivery_id))
        if delivery is None:
            raise NotFound(_("There is no such delivery."))
        if delivery.state is DeliveryState.SENT:
            raise Conflict(_("That was sent already."))
        if delivery.state is DeliveryState.SKIPPED:
            raise Conflict(_("That was skipped already."))
        delivery.state, delivery.run_at = DeliveryState.PENDING, clock.now()


def claim_due() -> list[Batch]:
    """Leases and returns a batch for each server that has deliveries due and none in progress."""
    forgotten_passwords.answer_requests()
    if not _due():
        return []
    with writing():
        for batch in (batches := _due()):
            _lease(batch.ids)
        return batches


def send(batch: Batch) -> None:
    """Sends the batch. A failure is recorded on its deliveries instead of being raised."""
    try:
        if batch.webhook_id is None:
            _send_mail(batch)
        else:
            _call_webhook(batch)
    except Unreachable as error:
        _fail(batch, None, str(error))
    except Exception:
        log.exception("Cannot send a batch of deliveries")
        _fail(batch, None, _INTERNAL_ERROR)


def delete_old() -> None:
    """Deletes the deliveries that are older than `KEPT_FOR` and are no longer pending."""
    with writing():
        old = Delivery.created_at < clock.now() - KEPT_FOR
        db.session.execute(delete(Delivery).where(old, ~_PENDING))
    forgotten_passwords.delete_old()


def _due() -> list[Batch]:
    by_server = defaultdict(list)
    for query in _DUE_IN_TURN:
        for webhook_id, delivery_id in fetch_rows(query, now=clock.now()):
            by_server[webhook_id].append(delivery_id)
    busy = set(fetch_all(_LEASED, now=clock.real_now())) if by_server else set()
    return [Batch(key, ids[:MAX_BATCH_SIZE]) for key, ids in by_server.items() if key not in busy]


def _send_mail(batch: Batch) -> None:
    server = campus_servers.load(campus_servers.Mail)
    together: dict[object, list[int]] = defaultdict(list)
    skipped: dict[str, list[int]] = defaultdict(list)
    messages: list[tuple[EmailMessage, list[int]]] = []

    def read(ids: Sequence[int]) -> list[tuple[Delivery, str | None]]:
        found = fetch_all(select(Delivery).where(Delivery.id.in_(ids)).order_by(Delivery.id))
        found = sorted(found, key=lambda each: each.kind == LinkKind.INVITATION)
        return [(each, _skip_reason(server, each)) for each in found]

    def compose(first_id: int) -> None:
        ids = groups[first_id]
        items = [db.session.get_one(Delivery, key) for key in ids]
        try:
            if message := _compose(server, items):
                messages.append((message, ids))
            else:
                skipped[N_("Its link no longer works.")] += ids
        except (ValueError, IndexError, AttributeError):
            # Python's address parser raises any of these for a malformed address.
            skipped[N_("The person's e-mail address cannot be used.")] += ids

    broken = set(claimed := _claimed_ids(batch))
    for delivery, reason in isolation.read_together(Duty.SEND_DELIVERIES, claimed, read):
        broken.remove(delivery.id)
        if reason:
            skipped[reason].append(delivery.id)
        elif delivery.kind in link_mail.KINDS:
            together[delivery.id].append(delivery.id)
        else:
            together[delivery.user_id, outbox.topic_of(delivery.kind)].append(delivery.id)
    groups = {ids[0]: ids for ids in together.values()}
    for first_id in isolation.for_each(Duty.SEND_DELIVERIES, groups, compose):
        broken.update(groups[first_id])
    if broken:
        _fail(batch, broken, _INTERNAL_ERROR)
    for reason, ids in skipped.items():
        _finish(batch, ids, DeliveryState.SKIPPED, reason)
    if not messages:
        return
    with smtp.connected(server) as connection:
        for message, ids in messages:
            try:
                smtp.send(connection, message)
            except smtp.Rejected as error:
                _fail(batch, ids, str(error), permanent=error.permanent)
            else:
                _finish(batch, ids, DeliveryState.SENT)


def _skip_reason(server: campus_servers.Mail, delivery: Delivery) -> str | None:
    if not server.enabled:
        return N_("E-mail was turned off.")
    return None if delivery.kind in link_mail.KINDS else mail.skip_reason(delivery)


def _compose(server: campus_servers.Mail, items: Sequence[Delivery]) -> EmailMessage | None:
    first = items[0]
    if first.kind in link_mail.KINDS:
        return link_mail.compose(server, first)
    assert first.user is not None
    return mail.compose(server, first.user, items)


def _call_webhook(batch: Batch) -> None:
    calls = {}

    def prepare(delivery_id: int) -> None:
        if (delivery := db.session.get_one(Delivery, delivery_id)).webhook:
            calls[delivery_id] = webhooks.call_for(delivery.webhook, delivery)

    if broken := isolation.for_each(Duty.SEND_DELIVERIES, _claimed_ids(batch), prepare):
        _fail(batch, broken, _INTERNAL_ERROR)
    stop_reading()
    for delivery_id, call in calls.items():
        if 200 <= (status := webhooks.post(call)) < 300:
            _finish(batch, [delivery_id], DeliveryState.SENT)
        else:
            _fail(batch, [delivery_id], f"The server answered {status}.")


def _claimed_ids(batch: Batch) -> Sequence[int]:
    query = select(Delivery.id).where(Delivery.id.in_(batch.ids))
    return fetch_all(query.where(Delivery.claimed_until.is_not(None)).order_by(Delivery.id))


def _claimed(ids: Collection[int]) -> Sequence[Delivery]:
    query = select(Delivery).where(Delivery.id.in_(ids), Delivery.claimed_until.is_not(None))
    # The message is left out, so that a failure can be recorded for one that cannot be read.
    return fetch_all(query.options(defer(Delivery.message)).order_by(Delivery.id))


def _lease(ids: Collection[int], *, renewing: bool = False) -> None:
    """Leases the deliveries. A renewal skips those that have been finished in the meantime."""
    require_writing()
    change = update(Delivery).where(Delivery.id.in_(ids))
    if renewing:
        change = change.where(Delivery.claimed_until.is_not(None))
    db.session.execute(change.values(claimed_until=clock.real_now() + LEASE))


def _finish(batch: Batch, ids: Collection[int], state: DeliveryState, note: str = "") -> None:
    """Marks the deliveries as sent or skipped, and renews the lease on the rest of the batch."""
    with writing():
        for delivery in _claimed(ids):
            delivery.state, delivery.error, delivery.claimed_until = state, note, None
        _lease(batch.ids, renewing=True)


def _fail(
    batch: Batch, ids: Collection[int] | None, error: str, *, permanent: bool = False
) -> None:
    """Schedules the deliveries' next attempt, or marks them as failed if there will be none.

    If `ids` is None, the server itself failed, and this applies to all the rest of the batch.
    """
    error = "".join(filter(str.isprintable, error))[:500]
    with writing():
        given_up = 0
        for delivery in _claimed(batch.ids if ids is None else ids):
            if permanent or delivery.failures >= len(RETRY_MINUTES):
                delivery.state = DeliveryState.FAILED
                given_up += 1
            else:
                wait = timedelta(minutes=RETRY_MINUTES[delivery.failures])
                delivery.run_at = clock.now() + wait
            delivery.failures += 1
            delivery.error, delivery.claimed_until = error, None
        _lease(batch.ids, renewing=True)
        if given_up:
            # This is only logged, because an alert would queue more deliveries that could fail.
            events.log(None, Message("site_event.deliveries_failed", number=given_up, cause=error))
