"""The example nginx configuration, in front of the real web processes."""

import http.client
import re
import ssl
from contextlib import closing

import pytest
from sqlalchemy import select
from websockets.sync.client import connect

from bookables.models.desktops import Desktop
from bookables.models.people import SignInAttempt
from tests.support.live import http as new_session
from tests.support.nginx import start_nginx
from tests.support.sites import PASSWORD, campus, eventually

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_tls_cookies_addresses_consoles_and_the_request_limit(live, tmp_path):
    live.apply(campus(uri="local", people=1))
    live.give_password("u1")
    live.environment |= {
        "BOOKABLES_TRUSTED_PROXIES": "127.0.0.1",
        "BOOKABLES_REQUESTS_PER_MINUTE": "40",
    }
    live.serve(workers=1)
    live.api("u1", "POST", "/desktops/d1/start", minutes=30)
    port, certificate = start_nginx(live, tmp_path)
    url, browser = f"https://127.0.0.1:{port}", new_session()
    browser.verify = str(certificate)
    browser.headers.update({"Referer": url, "X-Forwarded-For": "192.0.2.1"})

    def sign_in(password):
        token = re.search(
            r'name="csrf_token"[^>]* value="([^"]+)"', browser.get(f"{url}/login").text
        )
        form = {"username": "u1", "password": password, "csrf_token": token[1]}
        return browser.post(f"{url}/login", form)

    browser.get(f"{url}/feeds/a-secret.ics")
    browser.get(f"{url}/password/choose/a-secret")
    joining = browser.get(f"{url}/join/a-secret")
    browser.get(f"{url}/static/logo.svg", headers={"Referer": joining.url})
    sign_in("wrong")
    assert live.rows(select(SignInAttempt.address)) == ["127.0.0.1"]
    assert sign_in(PASSWORD).url == f"{url}/"
    (cookie,) = browser.cookies
    assert cookie.secure
    logged = (tmp_path / "access.log").read_text()
    assert "/login" in logged and "a-secret" not in logged

    with closing(
        http.client.HTTPConnection("127.0.0.1", live.port, source_address=("127.0.0.2", 0))
    ) as stranger:
        stranger.request("GET", "/login", headers={"X-Forwarded-Proto": "https"})
        assert "Secure" not in stranger.getresponse().getheader("Set-Cookie")

    eventually(lambda: live.rows(select(Desktop.power)) == ["running"], 120)
    with connect(
        f"wss://127.0.0.1:{port}/desktops/1/console/socket",
        ssl=ssl.create_default_context(cafile=certificate),
        origin=url,
        additional_headers={"Cookie": f"{cookie.name}={cookie.value}"},
        proxy=None,
    ) as console:
        assert console.recv().startswith(b"RFB ")

    # Twice the limit, since a new minute may begin.
    assert 429 in {live.api("u1", "GET", "/me")[0] for _ in range(82)}
    assert live.api("root", "GET", "/me")[0] == 200
