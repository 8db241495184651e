from datetime import timedelta

import pytest
from sqlalchemy import select, update

from bookables import clock
from bookables.db import db, writing
from bookables.models.fleets import JoinToken
from bookables.models.hardware import Agent
from tests.support.sites import campus

A40 = {"model": "NVIDIA A40", "simulated": True}
REPORT = {"gpus": [A40, A40], "memory_mib": 1024}


@pytest.fixture(autouse=True)
def fleets(site):
    site.apply(campus(people=1, fleets=[{"name": "lab"}, {"name": "other"}]))


def post(site, path, secret, **body):
    headers = {"Authorization": f"Bearer {secret}"}
    return site.app.test_client().post(f"/api/v1{path}", headers=headers, **body)


def mint(site):
    return site.api("root", "POST", "/fleets/1/tokens", minutes=10)[1]["token"]


def join(site, token, name="gpu-1", fleet="lab"):
    body = {"name": name, "fleet": fleet, "address": "simulated", "report": REPORT}
    return post(site, "/agents", token, json=body)


def beat(site, agent, report=REPORT, **more):
    body = {"interval": 20, "report": report} | more
    return post(site, f"/agents/{agent['id']}/heartbeat", agent["credential"], json=body)


def machines(site):
    return site.api("root", "GET", "/fleets/1")[1]["nodes"]


def test_a_token_works_once_for_its_own_fleet_until_it_expires(site):
    token, late = mint(site), mint(site)
    assert "not for the fleet" in join(site, token, fleet="other").json["detail"]
    assert join(site, token, name="node-1").status_code == 409
    assert join(site, token + "x").status_code == 401
    agent = join(site, token).json
    assert "has been used" in join(site, token, name="gpu-2").json["detail"]
    assert join(site, late).status_code == 409
    site.advance(601)
    assert "expired" in join(site, late, name="gpu-2").json["detail"]
    assert [machine["name"] for machine in machines(site)] == ["gpu-1"]
    stored = [*site.rows(select(JoinToken.digest)), *site.rows(select(Agent.digest))]
    assert len(stored) == 3 and not {token, late, agent["credential"]} & set(stored)


def test_only_node_fleets_give_tokens(site):
    kinds = {"local": "", "slurm": "", "kuberay": "lab.yaml"}
    site.apply({"fleets": [{"name": k, "kind": k, "config": file} for k, file in kinds.items()]})
    for fleet_id, why in [(4, "this site runs on"), (5, "Slurm"), (6, "Kubernetes")]:
        status, body = site.api("root", "POST", f"/fleets/{fleet_id}/tokens")
        assert status == 409 and why in body["detail"]


def test_a_credential_speaks_only_for_its_own_node_until_it_is_revoked(site):
    one, two = (join(site, mint(site), name).json for name in ("gpu-1", "gpu-2"))
    assert beat(site, one | {"id": two["id"]}, {"gpus": []}).status_code == 403
    assert post(site, "/fleets/1/tokens", one["credential"]).status_code == 401
    assert join(site, one["credential"], "gpu-3").status_code == 401
    assert [machine["cards"] for machine in machines(site)] == [2, 2]
    assert site.api("root", "POST", "/fleets/1/revoke", node="gpu-1")[0] == 204
    assert (beat(site, one).status_code, beat(site, two).status_code) == (401, 204)


def test_bad_heartbeats_are_refused_and_change_nothing(site):
    agent = join(site, mint(site)).json
    before, path = machines(site), f"/agents/{agent['id']}/heartbeat"
    assert beat(site, agent, {"gpus": [], "system": "x" * 70_000}).status_code == 413
    cut = post(site, path, agent["credential"], data='{"report', content_type="application/json")
    assert cut.status_code == 422
    for report in (
        None,
        {},
        {"gpus": 2},
        {"gpus": [A40] * 65},
        {"gpus": [{"model": "a\x00"}]},
        {"gpus": [], "memory_mib": -1},
        {"gpus": [], "address": "local"},
    ):
        assert beat(site, agent, report).status_code == 422, report
    assert beat(site, agent, interval=86400).status_code == 422
    assert machines(site) == before


def test_no_status_is_rounded_into_another(site):
    agent = join(site, mint(site)).json

    def after(report, age=0):
        assert beat(site, agent, report).status_code == 204
        with site.app.app_context(), writing():
            then = clock.real_now() - timedelta(seconds=age)
            db.session.execute(update(Agent).values(read_at=then))
        fleet = site.api("root", "GET", "/fleets/1")[1]
        return fleet["status"], fleet["cards"]

    assert after(REPORT, age=45) == ("fresh", 2)
    assert after(REPORT, age=61) == ("stale", 2)
    assert after({"gpus": [A40, A40 | {"problem": "No answer."}]}) == ("partial", 2)
    assert after({"gpus": None, "problem": "libvirt is down."}) == ("unknown", None)
    assert after({"gpus": None}, age=61) == ("unknown", None)
    assert after({"gpus": []}) == ("fresh", 0)
    assert len(machines(site)[0]["first_report"]["gpus"]) == 2


def test_workers_reach_a_host_only_at_the_address_that_an_admin_confirms(site):
    join(site, mint(site))
    site.work()
    assert len(site.api("root", "GET", "/nodes")[1]["items"]) == 1
    assert (machines(site)[0]["address"], machines(site)[0]["awaits_confirmation"]) == (None, True)
    path, pages = "/admin/capacity/fleets/1/confirm", site.pages("root")
    refused = pages.post(path, node="gpu-1", address="not a URI")
    assert refused.status_code == 422 and 'value="not a URI"' in refused.text
    pages.post(path, node="gpu-1", address="simulated")
    site.work()
    cards = site.api("root", "GET", "/cards")[1]["items"]
    assert [card["node"] for card in cards] == ["node-1", "gpu-1", "gpu-1"]

    site.api("root", "POST", "/fleets/1/revoke", node="gpu-1")
    assert join(site, mint(site)).status_code == 201
    assert site.api("root", "GET", "/fleets/1")[1]["cards"] == 2
    assert site.api("root", "POST", "/fleets/1/confirm", node="gpu-1", address="local")[0] == 422
    pages.post(path, node="gpu-1", address="simulated")
    assert [(m["address"], m["has_credential"]) for m in machines(site)] == [("simulated", True)]
