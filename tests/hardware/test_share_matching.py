"""Fleets and card pools match people to share lists just as everything else does."""

from datetime import timedelta

import pytest
from sqlalchemy import event, select

from bookables.core.sharing import EVERYONE, Role, Share, ShareKind
from bookables.db import db, fetch_all, writing
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.services.hardware.share_matching import ShareMatcher
from tests.support.sites import campus


@pytest.fixture
def database_url(each_database):
    return each_database


def list_of(share):
    with writing():
        db.session.add(share_list := ShareList.of([share]))
    return share_list.id


def test_each_kind_of_share_includes_its_own_people_until_it_expires(site):
    site.apply(campus())
    changes = [{"username": "u1", "groups": ["cad", "cfd"]}, {"username": "u2", "category": "art"}]
    site.apply({"users": changes})
    site.book(2, "10:00", "11:00")
    with site.app.app_context():
        users = {user.username: user for user in fetch_all(select(User).order_by(User.id))}
        expected = {
            EVERYONE: {"root", "u1", "u2", "u3"},
            Share(ShareKind.ROLE, Role.ADMIN): {"root"},
            Share(ShareKind.CATEGORY, users["u2"].category_id): {"u2"},
            **{Share(ShareKind.GROUP, group.id): {"u1"} for group in users["u1"].groups},
            Share(ShareKind.USER, users["u3"].id, site.now + timedelta(hours=1)): {"u3"},
            Share(ShareKind.USER, users["u3"].id, site.now - timedelta(hours=1)): set(),
        }
        for share, names in expected.items():
            list_id, matcher = list_of(share), ShareMatcher()
            assert {n for n, user in users.items() if matcher.includes(list_id, user.id)} == names


def test_asking_about_many_people_takes_few_queries(site):
    site.apply(campus(people=20, desktops=[]))
    with site.app.app_context():
        list_id, user_ids, queries = list_of(EVERYONE), fetch_all(select(User.id)), []
        connection, matcher = db.session.connection(), ShareMatcher()
        event.listen(connection, "before_cursor_execute", lambda *call: queries.append(call))

        assert all(matcher.includes(list_id, user_id) for user_id in user_ids)
        assert len(queries) == 4
