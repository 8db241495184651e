"""What a manager may change about the people in their category."""

import pytest

from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def test_a_manager_cannot_hand_out_more_than_their_category_has(site):
    site.apply(campus())
    users = [
        {"username": "boss", "role": "manager"},
        {"username": "u3", "category": "physics", "groups": ["fast lane"]},
    ]
    site.apply({"users": users})
    site.give_password("u1")

    def change(**values):
        status, body = site.api("boss", "PATCH", "/users/2", **values)
        return list(body["fields"]) if status == 422 else status

    assert change(role="teacher", groups=["own group"]) == 200
    assert [change(role="admin"), change(category="physics")] == [["role"], ["category"]]
    assert change(groups=["Fast Lane"]) == ["groups"]
    assert site.api("boss", "POST", "/users/2/password")[0] == 403
    assert site.api("boss", "PATCH", "/users/5", groups=["own group"])[0] == 403
