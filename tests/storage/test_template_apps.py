"""A template's list of web apps."""

import pytest

from tests.storage.test_templates import CAD, cad, create, upload  # noqa: F401

NOTEBOOK = {"name": "Notebook", "port": 8888, "kind": "jupyter"}
FORM = {
    "name": "CAD",
    "system": "linux",
    "firmware": "bios",
    "vcpus": 1,
    "memory_mib": 256,
    "share": "everyone",
}


def apps(site, path=CAD):
    return site.api("root", "GET", path)[1]["apps"]


def test_the_api_the_site_file_and_a_saved_template_agree(site):
    listed = [NOTEBOOK, {"name": "Board", "port": 6006}]
    stored = [NOTEBOOK, {"name": "Board", "port": 6006, "kind": "web"}]
    site.apply({"templates": [{"name": "CAD", "apps": listed}]})
    assert apps(site) == stored
    assert site.api("root", "PATCH", CAD, apps=listed)[1]["apps"] == stored
    events = site.pages("root").get("/admin/events").text
    assert events.count("none → Notebook (jupyter, port 8888), Board (web, port 6006)") == 1
    assert "port 6006) →" not in events

    upload(site)
    create(site, "mine", "root")
    site.work()
    status, version = site.api("root", "POST", "/desktops/mine/template", name="Saved")
    assert status == 202
    assert apps(site, f"/templates/{version['template_id']}") == stored


@pytest.mark.parametrize(
    ("listed", "problem"),
    [
        ([NOTEBOOK, {"name": "Other", "port": 8888}], "the same port"),
        ([NOTEBOOK, {"name": "Notebook", "port": 1}], "Two apps are named"),
        ([NOTEBOOK | {"port": 65536}], "from 1 to 65,535"),
        ([NOTEBOOK | {"kind": "ftp"}], "one of"),
        ([{"name": f"App {n}", "port": n} for n in range(1, 14)], "at most 12"),
    ],
)
def test_a_bad_list_is_refused(site, listed, problem):
    status, refusal = site.api("root", "PATCH", CAD, apps=listed)
    assert status == 422 and problem in refusal["detail"]
    assert apps(site) == []


def test_the_form_adds_and_removes_apps_and_keeps_a_bad_row(site):
    pages = site.pages("root")
    row = {f"apps-0-{key}": value for key, value in NOTEBOOK.items()}
    refused = pages.post(f"{CAD}/edit", **FORM, **row | {"apps-0-port": ""})
    assert "The port of Notebook" in refused.text and 'value="Notebook"' in refused.text
    pages.post(f"{CAD}/edit", **FORM, **row)
    assert apps(site) == [NOTEBOOK]
    assert 'value="8888"' in pages.get(f"{CAD}/edit").text
    assert "on port 8888" in pages.get(CAD).text
    pages.post(f"{CAD}/edit", **FORM, **row | {"apps-0-name": "", "apps-0-port": ""})
    assert apps(site) == []
