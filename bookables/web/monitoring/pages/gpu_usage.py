"""Pages that show the measured use of cards and of sessions."""

from datetime import timedelta
from typing import Any

from flask import Blueprint, flash, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.core.i18n import _, lazy_gettext, pgettext
from bookables.core.spans import Span
from bookables.errors import NotFound
from bookables.services.base import permissions
from bookables.services.bookings import booking_lookup
from bookables.services.hardware import catalog
from bookables.services.hardware.allocation import allocations
from bookables.services.monitoring import gpu_usage
from bookables.services.resources import card_admin
from bookables.web.base.forms import flashing_errors, go_back
from bookables.web.base.security import actor

blueprint = Blueprint("monitoring", __name__)

RANGES = {
    "1h": (lazy_gettext("Hour"), 1),
    "6h": (lazy_gettext("6 hours"), 6),
    "1d": (lazy_gettext("Day"), 24),
    "7d": (lazy_gettext("Week"), 168),
}
DEFAULT_RANGE = "6h"
blueprint.add_app_template_global(lambda: RANGES, "monitoring_ranges")


@blueprint.app_template_global()
def chosen_range() -> str:
    return asked if (asked := request.args.get("range", "")) in RANGES else DEFAULT_RANGE


def chosen_window() -> Span:
    now = clock.now()
    return Span(now - timedelta(hours=RANGES[chosen_range()][1]), now)


def chart(series: gpu_usage.UsageSeries) -> dict[str, Any] | None:
    """Returns the chart of a series in the form that js/charts.js draws, or None if it is empty."""
    if series.is_empty:
        return None
    lines = [
        {
            "label": pgettext("chart line", "Allocated"),
            "values": series.allocated,
            "stepped": True,
            "dashed": True,
        },
        {"label": pgettext("chart line", "Used"), "values": series.used, "filled": True},
    ]
    return {"unit": "%", "max": 100, "times": series.times, "series": lines}


@blueprint.get("/admin/dashboard")
def dashboard() -> str:
    permissions.require_admin(actor())
    cards = [allocation for allocation in allocations() if not allocation.card.removed]
    context = {"cards": cards, "latest": gpu_usage.latest(), "nodes": catalog.all_nodes()}
    return render_template("monitoring/dashboard.html", **context)


@blueprint.get("/admin/monitoring")
def index() -> str:
    permissions.require_admin(actor())
    cards = [
        allocation
        for allocation in allocations()
        if allocation.card.present and not allocation.card.removed
    ]
    chosen = next((c for c in cards if c.card.id == request.args.get("card", type=int)), None)
    return render_template(
        "monitoring/gpu_usage.html",
        cards=cards,
        chosen=chosen,
        latest=gpu_usage.latest(),
        plot=chart(gpu_usage.of_cards(chosen_window(), chosen.card.id if chosen else None)),
        waste=gpu_usage.waste([chosen] if chosen else cards),
    )


@blueprint.get("/sessions/<id:booking_id>")
def session(booking_id: int) -> str:
    booking = booking_lookup.get_booking(actor(), booking_id)
    if booking.session is None:
        raise NotFound(_("That booking has had no session."))
    series = gpu_usage.of_session(booking)
    measured = any(value is not None for value in series.used)
    return render_template(
        "monitoring/session.html", booking=booking, plot=measured and chart(series)
    )


@blueprint.post("/sessions/<id:booking_id>/remove")
def remove(booking_id: int) -> ResponseReturnValue:
    with flashing_errors():
        card_admin.end_session(actor(), booking_id)
        flash(
            _("The desktop is shutting down. Its GPUs are free once the node confirms."), "success"
        )
    return go_back(url_for(".session", booking_id=booking_id))
