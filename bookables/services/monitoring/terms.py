"""Lists, saves and deletes the terms by which reports add up hours."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import date

from sqlalchemy import select

from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.core.wallclock import day_problem, format_date
from bookables.db import db, fetch_all, writing
from bookables.errors import Invalid, NotFound, raise_if_invalid
from bookables.models.people import User
from bookables.models.terms import Term
from bookables.services.base import events, permissions


@dataclass(frozen=True)
class TermDraft:
    name: str
    first_day: date
    last_day: date


def all_terms() -> Sequence[Term]:
    return fetch_all(select(Term).order_by(Term.first_day))


def find_term(name: str) -> Term | None:
    return db.session.scalar(select(Term).filter_by(name=name))


def get_term(actor: User | None, term_id: int) -> Term:
    permissions.require_admin(actor)
    if term := db.session.get(Term, term_id):
        return term
    raise NotFound(_("There is no such term."))


def save_term(
    actor: User | None, term_id: int | None, draft: TermDraft, saved_next: Collection[str] = ()
) -> tuple[Term, bool]:
    """Creates or changes a term. Returns the term, and whether anything changed.

    `saved_next` names the terms that the same transaction will go on to save. Their old days are
    no obstacle, so that the boundary between two terms can be moved in either direction.
    """
    with writing():
        permissions.require_admin(actor)
        term = Term() if term_id is None else get_term(actor, term_id)
        _check(term, draft, saved_next)
        changes = events.assign(term, asdict(draft))
        if changes:
            key = "report_event.term_added" if term_id is None else "report_event.term_changed"
            events.log(actor, Message(key, term=term.name), changes=changes)
        db.session.add(term)
        db.session.flush()
        return term, bool(changes)


def delete_term(actor: User, term_id: int) -> None:
    with writing():
        term = get_term(actor, term_id)
        events.log(actor, Message("report_event.term_deleted", term=term.name))
        db.session.delete(term)


def format_days(first_day: date, last_day: date) -> str:
    return " – ".join(format_date(day, "d MMM y") for day in (first_day, last_day))


def _check(term: Term, draft: TermDraft, saved_next: Collection[str]) -> None:
    problems = {
        "name": text_problem(draft.name, max_lengths.NAME),
        "first_day": day_problem(draft.first_day),
        "last_day": day_problem(draft.last_day),
    }
    if draft.last_day < draft.first_day:
        problems["last_day"] = _("The last day cannot be before the first.")
    if not problems["name"] and find_term(draft.name) not in (None, term):
        problems["name"] = _("Another term has this name.")
    raise_if_invalid(problems)
    for other in all_terms():
        overlaps = other.first_day <= draft.last_day and draft.first_day <= other.last_day
        if overlaps and other is not term and other.name not in saved_next:
            problem = _(
                "This overlaps “%(term)s”, %(days)s. An hour can count in only one term.",
                term=other.name,
                days=format_days(other.first_day, other.last_day),
            )
            at_fault = "first_day" if other.first_day <= draft.first_day else "last_day"
            raise Invalid({at_fault: problem})
