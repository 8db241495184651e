"""Which problem each view of a card's status reports, when the card has several."""

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.hardware import Card
from bookables.services.hardware import card_state
from bookables.services.resources import out_of_service
from tests.support.sites import campus

FAULTY = "An admin has marked it faulty."
UNKNOWN = "Its state is unknown. Garbled."


@pytest.mark.parametrize(
    ("facts", "health", "obstacle", "reason"),
    [
        ({}, "healthy", None, None),
        ({"ailment": "Too hot."}, "unschedulable", "Too hot.", "Too hot."),
        ({"faulty": True, "ailment": "Too hot."}, "faulty", FAULTY, FAULTY),
        ({"unreadable": "Garbled."}, "unknown", UNKNOWN, UNKNOWN),
        ({"faulty": True, "unreadable": "Garbled."}, "faulty", UNKNOWN, UNKNOWN),
        ({"present": False}, "missing", None, "Its node no longer reports it."),
        ({"removed": True, "present": False}, "removed", None, "Removed by an admin."),
    ],
)
def test_each_view_reports_its_own_first_problem(site, facts, health, obstacle, reason):
    site.apply(campus(people=0))
    with site.app.app_context(), writing():
        card = db.session.scalars(select(Card)).one()
        for name, value in facts.items():
            setattr(card, name, value)

        out_of_service.review([card])

        assert (card_state.health(card), card.obstacle) == (health, obstacle)
        assert card_state.lasting_reason(card, has_profile=True) == reason


def test_a_card_is_reviewed_only_under_the_write_lock(site):
    with site.app.app_context(), pytest.raises(RuntimeError, match="writing"):
        out_of_service.review([])
