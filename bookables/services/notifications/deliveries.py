"""Sends what the outbox holds. Each server has one batch in flight, and waits for no other."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from email.message import EmailMessage

from sqlalchemy import Select, bindparam, delete, select, update
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.db import db, fetch_all, fetch_rows, stop_reading, writing
from bookables.errors import Conflict, NotFound, Unreachable
from bookables.models.deliveries import Delivery, DeliveryState
from bookables.models.people import User
from bookables.services.base import events, outbox, permissions
from bookables.services.notifications import mail, webhooks
from bookables.services.people import campus_servers

log = logging.getLogger(__name__)

# Longer than a connection and one message can take. It is renewed after each.
LEASE = timedelta(minutes=3)
LARGEST_BATCH = 1000
# The wait after each failure. Together they come to about a day.
RETRY_MINUTES = (0.5, 2, 5, 15, 30, 60, 120, 240, 480, 480)
KEPT_FOR = timedelta(days=30)
_PENDING = Delivery.state == DeliveryState.PENDING
_DUE = (
    select(Delivery.webhook_id, Delivery.id)
    .where(_PENDING, Delivery.run_at <= bindparam("now"))
    .order_by(Delivery.user_id, Delivery.id)
)
_HELD = select(Delivery.webhook_id).where(Delivery.claimed_until > bindparam("now"))


@dataclass(frozen=True)
class Batch:
    # None for mail.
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
            raise NotFound("There is no such delivery.")
        if delivery.state not in (DeliveryState.PENDING, DeliveryState.FAILED):
            raise Conflict(f"That was {delivery.state} already.")
        delivery.state, delivery.run_at = DeliveryState.PENDING, clock.now()


def claim_due() -> list[Batch]:
    if not _due():
        return []
    with writing():
        for batch in (batches := _due()):
            _hold(batch.ids)
        return batches


def send(batch: Batch) -> None:
    try:
        if batch.webhook_id is None:
            _send_mail(batch)
        else:
            _call_webhook(batch)
    except Unreachable as error:
        _fail(batch, None, str(error))
    except Exception:
        log.exception("Cannot send a batch of deliveries")
        _fail(batch, None, "An internal error. See the worker's log.")


def forget_old() -> None:
    with writing():
        old = Delivery.created_at < clock.now() - KEPT_FOR
        db.session.execute(delete(Delivery).where(old, ~_PENDING))


def _due() -> list[Batch]:
    by_server = defaultdict(list)
    for webhook_id, delivery_id in fetch_rows(_DUE, now=clock.now()):
        by_server[webhook_id].append(delivery_id)
    busy = set(fetch_all(_HELD, now=clock.real_now())) if by_server else set()
    return [Batch(key, ids[:LARGEST_BATCH]) for key, ids in by_server.items() if key not in busy]


def _send_mail(batch: Batch) -> None:
    server = campus_servers.load(campus_servers.Mail)
    by_reader, skipped = defaultdict(list), defaultdict(list)
    for delivery in _claimed(batch.ids):
        if reason := mail.why_not(delivery) if server.enabled else "E-mail was turned off.":
            skipped[reason].append(delivery.id)
        elif delivery.user:
            by_reader[delivery.user, outbox.topic_of(delivery.kind)].append(delivery)
    letters: list[tuple[EmailMessage, list[int]]] = []
    for (user, _), items in by_reader.items():
        ids = [item.id for item in items]
        try:
            letters.append((mail.compose(server, user, items), ids))
        except (ValueError, IndexError, AttributeError):
            # Python's address parser has all three for odd addresses.
            skipped["The person's e-mail address cannot be used."] += ids
    for reason, ids in skipped.items():
        _settle(batch, ids, DeliveryState.SKIPPED, reason)
    if not letters:
        return
    with mail.connected(server) as smtp:
        for message, ids in letters:
            try:
                mail.send(smtp, message)
            except mail.Rejected as error:
                _fail(batch, ids, str(error), for_good=error.for_good)
            else:
                _settle(batch, ids, DeliveryState.SENT)


def _call_webhook(batch: Batch) -> None:
    calls = {d.id: webhooks.call_for(d.webhook, d) for d in _claimed(batch.ids) if d.webhook}
    stop_reading()
    for delivery_id, call in calls.items():
        if 200 <= (status := webhooks.post(call)) < 300:
            _settle(batch, [delivery_id], DeliveryState.SENT)
        else:
            _fail(batch, [delivery_id], f"The server answered {status}.")


def _claimed(ids: Collection[int]) -> Sequence[Delivery]:
    query = select(Delivery).where(Delivery.id.in_(ids), Delivery.claimed_until.is_not(None))
    return fetch_all(query.order_by(Delivery.id))


def _hold(ids: Collection[int], *, renewing: bool = False) -> None:
    change = update(Delivery).where(Delivery.id.in_(ids))
    if renewing:
        change = change.where(Delivery.claimed_until.is_not(None))
    db.session.execute(change.values(claimed_until=clock.real_now() + LEASE))


def _settle(batch: Batch, ids: Collection[int], state: DeliveryState, note: str = "") -> None:
    with writing():
        for delivery in _claimed(ids):
            delivery.state, delivery.error, delivery.claimed_until = state, note, None
        _hold(batch.ids, renewing=True)


def _fail(batch: Batch, ids: Collection[int] | None, error: str, *, for_good: bool = False) -> None:
    """With no ids, the server itself failed, and so did all that is left of the batch."""
    error = "".join(filter(str.isprintable, error))[:500]
    with writing():
        lost = 0
        for delivery in _claimed(batch.ids if ids is None else ids):
            if for_good or delivery.failures >= len(RETRY_MINUTES):
                delivery.state = DeliveryState.FAILED
                lost += 1
            else:
                wait = timedelta(minutes=RETRY_MINUTES[delivery.failures])
                delivery.run_at = clock.now() + wait
            delivery.failures += 1
            delivery.error, delivery.claimed_until = error, None
        _hold(batch.ids, renewing=True)
        if lost:
            # Only logged: an alert would itself be mailed and posted.
            events.log(None, f"Gave up on {lost} of the mail and webhook deliveries. {error}")
