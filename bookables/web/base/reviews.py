"""Shows whom a change would affect, and asks for confirmation before it is saved."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from bookables.services.bookings.impact import Effect
from bookables.web.base.forms import flashing_errors


def review(
    question: str,
    button: str,
    *,
    effects: Sequence[Effect] = (),
    shifts: Sequence[Any] = (),
    always: bool = False,
) -> str | None:
    """Returns a page that asks for confirmation, or None if the change may be saved.

    `effects` says what happens to bookings, and `shifts` says whose rule changes. With neither,
    nothing is asked unless `always` is set. A confirmation counts only for the outcome that was
    shown, so the page asks again if the outcome has changed since.
    """
    fingerprint = hashlib.sha256(repr((effects, shifts)).encode()).hexdigest()
    if not (effects or shifts or always) or request.form.get("reviewed") == fingerprint:
        return None
    fields = [(k, v) for k, v in request.form.items(multi=True) if k not in ("reviewed", "editing")]
    return render_template(
        "base/review.html",
        question=question,
        button=button,
        effects=effects,
        shifts=shifts,
        fields=fields,
        fingerprint=fingerprint,
        stale="reviewed" in request.form,
    )


def run_after_review(
    change: Callable[[bool], Sequence[Effect]], question: str, button: str, done: str, back: str
) -> ResponseReturnValue:
    """Handles a button whose change may need confirmation, and then redirects to `back`.

    `change` is called with True for a dry run, and with False to save. `done` is the message that
    is shown once it is saved.
    """
    if "editing" in request.form:
        return redirect(back, 303)
    with flashing_errors():
        if page := review(question, button, effects=change(True)):
            return page
        change(False)
        flash(done, "success")
    return redirect(back, 303)
