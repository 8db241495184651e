"""Web apps over HTTPS, through the example nginx configuration, on a sibling domain of the site."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import fill, press, see
from tests.support.guest_apps import TEST_APP, start_test_app
from tests.support.guest_site import GuestSite
from tests.support.nginx import APPS_DOMAIN, SITE_HOST, start_nginx
from tests.support.sites import PASSWORD

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.xdist_group("apps behind nginx")]


@pytest.fixture(scope="module")
def page(chromium):
    """An admin's browser, signed in."""
    with closing(GuestSite()) as site:
        site.environment |= {
            "BOOKABLES_APPS_DOMAIN": APPS_DOMAIN,
            "BOOKABLES_TRUSTED_PROXIES": "127.0.0.1",
        }
        site.apply(site.document(people=2, apps=[TEST_APP]))
        site.give_password("root")
        site.serve(workers=1)
        for number in (1, 2):
            start_test_app(site.start_guest(number))
        url = f"https://{SITE_HOST}:{start_nginx(site, site.folder)[0]}"
        with chromium.new_context(base_url=url, ignore_https_errors=True) as context:
            page = context.new_page()
            page.goto("/")
            fill(page, Username="root", Password=PASSWORD)
            press(page, "Sign in")
            see(page, "My desktops")
            yield page


def open_app(page, number):
    page.goto(f"/desktops/{number}/apps/80")
    expect(page.frame_locator("#screen iframe").get_by_text("The test app at /")).to_be_visible()
    return page.frames[1]


def test_uploads_streams_and_websockets_pass(page):
    app = open_app(page, 1)
    upload = "fetch('/echo', {method: 'PUT', body: new Uint8Array(30e6)}).then((a) => a.json())"
    headers = app.evaluate(upload)["headers"]
    assert (headers["content-length"], headers["x-forwarded-proto"]) == ("30000000", "https")
    assert "cookie" not in headers
    first_event = """new Promise((resolve) => {
        new EventSource("/events").onmessage = (event) => resolve(event.data);
    })"""
    assert app.evaluate(first_event) == "first"
    echoed = """new Promise((resolve) => {
        const socket = new WebSocket(`wss://${location.host}/socket`);
        socket.onopen = () => socket.send("ñandú");
        socket.onmessage = (event) => resolve(event.data);
        socket.onclose = () => resolve("closed");
    })"""
    assert app.evaluate(echoed) == "ñandú"


def test_a_siblings_page_can_neither_replace_the_cookies_nor_use_them(page):
    victim, site_url = open_app(page, 2).url, page.url
    attacker = open_app(page, 1)
    names = {cookie["name"] for cookie in page.context.cookies()}
    assert len(names) == 2 and all(name.startswith("__Host-") for name in names)
    toss = """(names) => {
        for (const name of names) {
            const disguised = ["\\u2000", "\\u00a0", "="].map((start) => start + name);
            for (const spelling of [name, name.slice(7), ...disguised]) {
                for (const path of ["/", "/desktops", "/.bookables"]) {
                    document.cookie = `${spelling}=x;Domain=campus.localhost;Path=${path};Secure`;
                }
            }
        }
    }"""
    attacker.evaluate(toss, list(names))
    assert any(cookie["domain"] == ".campus.localhost" for cookie in page.context.cookies())
    loads = """(url) => new Promise((resolve) => {
        const answers = { onload: () => resolve(true), onerror: () => resolve(false) };
        Object.assign(new Image(), answers, { src: url });
    })"""
    assert not attacker.evaluate(loads, site_url.replace("desktops/2/apps/80", "static/logo.svg?a"))
    send = "(url) => fetch(url, {mode: 'no-cors', credentials: 'include'}).catch(() => {})"
    attacker.evaluate(send, f"{victim}echo")
    counts = "fetch('/echo').then(() => fetch('/counts')).then((answer) => answer.json())"
    assert open_app(page, 2).evaluate(counts) == {"echo": 1}
