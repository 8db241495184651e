import pytest
from sqlalchemy import select

from bookables.models.people import ApiToken, SignIn, User
from bookables.services.people import credentials
from tests.support.sites import PASSWORD, campus


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus())
    site.give_password("u1")


def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(site):
    for username in ("u1", "nobody", "u2"):
        response = site.visitor().post("/login", username=username, password="wrong")
        assert response.status_code == 422
        assert "The username or the password is wrong." in response.text
        assert f'value="{username}"' in response.text


def test_five_failures_lock_that_name_for_that_address(site):
    visitor = site.visitor()
    for _ in range(5):
        visitor.post("/login", username="u1", password="wrong")

    assert visitor.post("/login", username="U1", password=PASSWORD).status_code == 429
    visitor.client.environ_base["REMOTE_ADDR"] = "192.0.2.7"
    assert visitor.post("/login", username="u1", password=PASSWORD).request.path == "/"


def test_signing_out_ends_a_copy_of_the_cookie_too(site):
    pages, copy = site.pages("u1"), site.visitor()
    name = site.app.config["SESSION_COOKIE_NAME"]
    copy.client.set_cookie(name, pages.client.get_cookie(name).value)
    assert copy.get("/").request.path == "/"

    pages.post("/logout")

    assert copy.get("/").request.path == "/login"


@pytest.mark.parametrize(
    ("asked", "given"),
    [("/inbox", "/inbox"), ("//x.invalid", "/"), ("https://x.invalid", "/"), ("/\\x.invalid", "/")],
)
def test_signing_in_leads_only_to_this_site(site, asked, given):
    visitor = site.visitor()
    form = {"username": "u1", "password": PASSWORD, "csrf_token": visitor.csrf_token()}
    assert visitor.client.post("/login", query_string={"next": asked}, data=form).location == given


def test_a_post_without_its_csrf_token_changes_nothing(site):
    pages = site.pages("u1")
    assert pages.client.post(f"/desktops/{site.row_id('d1')}/delete").status_code == 400
    assert site.desktop(1)["name"] == "d1"


def test_the_api_takes_no_cookie(site):
    assert site.pages("u1").get("/api/v1/bookings").status_code == 401


def test_pages_carry_a_strict_content_policy(site):
    policy = site.visitor().get("/login").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'self';")
    assert "unsafe" not in policy


def test_no_secret_is_stored_as_it_is(site):
    token = site.token("u1")
    with site.app.app_context():
        user = credentials.user_of_token(token)
        credentials.set_password(None, user, credentials.hash_password(PASSWORD))
        session = credentials.sign_in("u1", PASSWORD, "127.0.0.1")

    columns = (User.password_hash, ApiToken.digest, SignIn.digest)
    stored = str([site.rows(select(column)) for column in columns])
    assert "scrypt" in stored
    assert not any(secret in stored for secret in (token, session, PASSWORD))
