"""Calls to the API as an admin, for the tests of an admin's changes."""

from tests.support.sites import at


def admin(site, method, path, **body):
    status, answer = site.api("root", method, path, **body)
    assert status < 300, answer
    return answer


def outcomes(answer):
    return {effect["booking_id"]: effect["outcome"] for effect in answer["effects"]}


def plan(site, profile, start, end, cards=(1,), query="", **more):
    times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
    return site.api(
        "root", "POST", f"/plans{query}", card_ids=cards, profile=profile, **times, **more
    )


def task(site, kind):
    return admin(site, "GET", f"/tasks?kind={kind}")["items"][-1]
