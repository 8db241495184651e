"""A program that was written against a release still finds all that it uses."""

import os
import subprocess
import sys

import pytest

from tests.release import interface, site_file
from tests.release.compatibility import command_breaks, missing_from, openapi_breaks
from tests.release.recordings import RECORDINGS, read_json
from tests.support.release import RELEASE
from tests.support.sites import campus


@pytest.fixture
def released(recording):
    return read_json(recording / "interface.json")


def test_the_latest_release_is_recorded():
    assert RELEASE[:7] in [folder.name for folder in RECORDINGS]


def test_the_api_keeps_every_route_parameter_and_field(recording, site):
    old = read_json(recording / "openapi.json")
    assert list(openapi_breaks(old, interface.openapi(site))) == []


def test_every_page_keeps_its_address(released, site):
    routes = site.app.url_map.bind("localhost")
    assert [address for address in released["pages"] if not routes.test(address, "GET")] == []


def test_every_command_keeps_its_arguments_and_options(recording):
    old = read_json(recording / "commands.json")
    assert list(command_breaks(old, interface.commands())) == []


def test_every_environment_variable_is_still_read(released):
    assert set(released["environment"]) - set(interface.environment_variables()) == set()


def test_every_site_setting_keeps_its_default(released, site):
    assert list(missing_from(released["settings"], interface.default_settings(site))) == []


def test_every_site_file_key_takes_the_values_that_it_took(recording, site):
    site.apply(site_file.CAMPUS)
    refusals = {}
    for key, values in read_json(recording / "site-file.json").items():
        found = [site_file.refusal(key, value) for value in values["read"]]
        found += [site_file.refusal(key, value, site) for value in values["applied"]]
        if any(found):
            refusals[key] = found
    assert refusals == {}


def test_every_choice_that_the_release_could_store_is_still_known(released):
    today = interface.stored_choices()
    lost = [
        (column, value)
        for column, values in released["stored_choices"].items()
        for value in values
        if value not in today.get(column, ())
    ]
    assert lost == []


def test_the_health_checks_answer_as_they_did(released, site):
    assert list(missing_from(released["health_checks"], interface.health_checks(site))) == []


@pytest.mark.slow
def test_every_metric_keeps_its_name_and_labels(released, live):
    live.start_redis()
    live.apply(campus())
    today = interface.metrics(live, live.token("root"))
    assert list(missing_from(released["metrics"], today)) == []


def test_flask_finds_the_application_and_its_default_home(tmp_path):
    environment = {key: value for key, value in os.environ.items() if "BOOKABLES" not in key}
    listing = subprocess.check_output(
        [sys.executable, "-m", "flask", "--app", "app:app", "routes"],
        cwd=interface.ROOT,
        env=environment | {"XDG_DATA_HOME": str(tmp_path)},
        text=True,
    )
    assert "/api/v1/bookings" in listing
    assert (tmp_path / "bookables" / "bookables.sqlite").exists()
