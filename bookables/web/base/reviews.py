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
    """A page that asks, or None if nobody is affected or this very outcome was confirmed."""
    seal = hashlib.sha256(repr((effects, shifts)).encode()).hexdigest()
    if not (effects or shifts or always) or request.form.get("reviewed") == seal:
        return None
    fields = [(k, v) for k, v in request.form.items(multi=True) if k not in ("reviewed", "editing")]
    return render_template(
        "base/review.html",
        question=question,
        button=button,
        effects=effects,
        shifts=shifts,
        fields=fields,
        seal=seal,
        stale="reviewed" in request.form,
    )


def reviewed_action(
    change: Callable[[bool], Sequence[Effect]], question: str, button: str, done: str, back: str
) -> ResponseReturnValue:
    """For a button. `change` is called with whether it is a dry run."""
    if "editing" in request.form:
        return redirect(back, 303)
    with flashing_errors():
        if page := review(question, button, effects=change(True)):
            return page
        change(False)
        flash(done, "success")
    return redirect(back, 303)
