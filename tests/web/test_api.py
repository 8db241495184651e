import pytest
from openapi_spec_validator import validate

from tests.support.sites import at, campus

TIMES = {"start": "2027-03-01T10:00:00+01:00", "end": "2027-03-01T11:00:00+01:00"}


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus(profile="A40-4Q"))


def test_the_openapi_document_is_valid_and_lists_exactly_the_api(site):
    document = site.visitor().get("/api/v1/openapi.json").json
    validate(document)

    routes = {rule.rule for rule in site.app.url_map.iter_rules() if rule.endpoint[:4] == "api_"}
    assert len(document["paths"]) == len(routes)
    assert all(path.startswith("/api/v1/") for path in document["paths"])
    assert document["paths"]["/api/v1/bookings"]["post"]["security"]
    # APIFlask numbers a schema whose name is taken.
    assert [name for name in document["components"]["schemas"] if name[-1].isdigit()] == []


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Basic dTE6eA=="])
def test_without_a_good_token_the_answer_is_a_401_problem(site, header):
    headers = {"Authorization": header} if header else {}
    response = site.visitor().get("/api/v1/bookings", headers=headers)

    assert (response.status_code, response.content_type) == (401, "application/problem+json")
    assert response.json["code"] == "unauthorized"


def test_another_persons_booking_or_desktop_is_404(site):
    booking = site.book(1, "10:00", "11:00")
    answers = [
        site.api("u2", "GET", f"/bookings/{booking}"),
        site.api("u2", "PATCH", f"/bookings/{booking}", **TIMES),
        site.api("u2", "DELETE", f"/bookings/{booking}"),
        site.api("u2", "POST", "/bookings", desktop="d1", **TIMES),
        site.api("u2", "GET", "/desktops/d1"),
        site.api("u2", "POST", "/desktops/d1/start", minutes=5),
        site.api("u2", "DELETE", "/desktops/d1"),
        site.api("u1", "GET", "/bookings/9999999999"),
    ]

    assert {(status, body["code"]) for status, body in answers} == {(404, "not_found")}
    assert site.api("u2", "GET", "/bookings")[1] == {"items": [], "next": None}
    assert site.state(booking) == "confirmed"


def test_a_manager_reaches_only_their_own_category(site):
    users = [
        {"username": "boss", "role": "manager", "category": "art"},
        {"username": "u1", "category": "art"},
    ]
    site.apply({"users": users})

    assert [d["name"] for d in site.api("boss", "GET", "/desktops")[1]["items"]] == ["d1"]
    assert site.pages("boss").get(f"/desktops/{site.row_id('d1')}/console").status_code == 403


@pytest.mark.parametrize(
    "change",
    [
        {"start": "2027-03-01T10:00:00"},
        {"start": "2027-03-01"},
        {"start": "2027-02-30T10:00:00Z"},
        {"start": "0001-01-01T00:00:00+14:00"},
        {"end": "9999-12-31T23:59:59-12:00"},
        {"end": TIMES["start"]},
        {"start": 1803891600},
        {"start": None},
        {"desktop": ["d1"]},
        {"desktop": "d\0"},
        {"desktop": "\ud800"},
        {"displace": "yes"},
        {"colour": "red"},
    ],
)
def test_malformed_input_is_422_and_names_the_field(site, change):
    status, body = site.api("u1", "POST", "/bookings", **{"desktop": "d1"} | TIMES | change)

    assert (status, body["code"], list(body["fields"])) == (422, "invalid", list(change))


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"null", b"", b"\xff", b"[" * 100_000, b"9" * 5000], ids=len
)
def test_a_body_that_is_no_json_object_is_422(site, body):
    headers = {"Authorization": f"Bearer {site.token('u1')}", "Content-Type": "application/json"}
    response = site.visitor().client.post("/api/v1/bookings", data=body, headers=headers)

    assert (response.status_code, response.json["code"]) == (422, "invalid")


def test_any_offset_names_the_same_moment(site):
    times = {"start": "2027-03-01T14:30:00+05:30", "end": "2027-03-01t10:00:00.000z"}
    body = site.api("u1", "POST", "/bookings", desktop="d1", **times)[1]

    assert (body["start"], body["end"]) == (at("10:00").isoformat(), at("11:00").isoformat())


def test_next_pages_through_a_list(site):
    made = [site.book(1, f"{hour}:00", f"{hour}:30") for hour in range(10, 15)]
    seen, path = [], "/bookings?limit=2&desktop=d1"
    while path:
        body = site.api("u1", "GET", path)[1]
        seen.append([item["id"] for item in body["items"]])
        path = body["next"] and body["next"].partition("/api/v1")[2]

    assert seen == [made[:2], made[2:4], made[4:]]


def test_an_upload_from_a_negative_offset_is_422(site):
    template = site.api("root", "POST", "/templates", name="CAD")[1]["id"]
    assert site.api("root", "POST", f"/templates/{template}/versions", size=4096)[0] == 202
    status, body = site.api("root", "PUT", f"/templates/{template}/versions/1/image?offset=-1")

    assert (status, list(body["fields"])) == (422, ["offset"])
