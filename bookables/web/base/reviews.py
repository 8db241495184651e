"""Shows whom a change would affect, and asks for confirmation before it is saved."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from flask import abort, flash, make_response, redirect, render_template, request
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.services.changes.site_changes import (
    NO_EFFECT,
    EffectsDiffer,
    SiteChange,
    site_change,
)
from bookables.services.desktops.desktop_sizes import Outcome
from bookables.web.base.forms import flashing_errors
from bookables.web.base.security import actor

Result = TypeVar("Result")


def save_after_review(
    save: Callable[[], Result], question: str, button: str, *, always: bool = False
) -> Result:
    """Runs `save` as a change to the site, and returns its result.

    If the change affects anyone, or `always` is set, the request instead ends with a page that asks
    for confirmation. A confirmation counts only for the outcome that was shown. That is checked in
    the transaction that saves, and the page asks again if the outcome differs.
    """
    if not (expected := request.form.get("reviewed")):
        with site_change(actor(), dry_run=True) as preview:
            save()
        if always or preview.fingerprint != NO_EFFECT:
            _ask(preview, question, button)
        expected = preview.fingerprint
    try:
        with site_change(actor(), expected=expected):
            return save()
    except EffectsDiffer as differing:
        _ask(differing.change, question, button)


def run_after_review(
    save: Callable[[], object],
    question: str,
    button: str,
    done: str,
    back: str,
    *,
    always: bool = False,
) -> ResponseReturnValue:
    """Does `save_after_review` for a button, shows the message `done`, and redirects to `back`."""
    if "editing" not in request.form:
        with flashing_errors():
            save_after_review(save, question, button, always=always)
            flash(done, "success")
    return redirect(back, 303)


def change_after_review(change: Callable[[bool], Outcome], question: str) -> None:
    """Makes a change to desktops, after confirmation if it affects bookings or has notes.

    The argument of `change` says whether it is a dry run.
    """
    outcome = change(True)
    if outcome.effects or outcome.notes:
        require_confirmation(SiteChange(outcome.effects, notes=outcome.notes), question, _("Save"))
    change(False)


def require_confirmation(preview: SiteChange, question: str, button: str) -> None:
    """Ends the request with the review page, unless it confirms this very preview."""
    if request.form.get("reviewed") != preview.fingerprint:
        _ask(preview, question, button)


def _ask(change: SiteChange, question: str, button: str) -> NoReturn:
    fields = [(k, v) for k, v in request.form.items(multi=True) if k not in ("reviewed", "editing")]
    page = render_template(
        "base/review.html",
        question=question,
        button=button,
        change=change,
        fields=fields,
        stale="reviewed" in request.form,
    )
    abort(make_response(page))
