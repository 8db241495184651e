"""Sends mail through a real SMTP server, with tokens from oidc-provider."""

import pytest

from bookables.errors import Unreachable
from bookables.services.notifications import deliveries, smtp
from bookables.services.people import campus_servers
from tests.support.identity_providers import MAIL_CLIENT, running_oidc_provider
from tests.support.live import free_port

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_proxy")]

SECRET = MAIL_CLIENT["client_secret"]


@pytest.fixture
def token_server(site, mailbox, tmp_path):
    site.apply({"users": [{"username": "root", "role": "admin", "email": "it@campus.test"}]})
    with running_oidc_provider(tmp_path) as provider:
        mailbox.accepts_token = provider.allows_mail
        oauth = {"authentication": "oauth2", "client_id": "mailer", "scope": "mail.send"}
        oauth |= {"token_url": f"{provider.issuer}/token", "secret": SECRET}
        assert site.api("root", "PATCH", "/settings/mail", **mailbox.settings | oauth)[0] == 200
        yield provider


def failure(site, **changes):
    assert site.api("root", "PATCH", "/settings/mail", **{"secret": SECRET} | changes)[0] == 200
    with site.app.app_context():
        server = campus_servers.load(campus_servers.Mail)
        with pytest.raises(Unreachable) as raised, smtp.connected(server):
            pass
    return str(raised.value)


def test_mail_is_sent_with_a_token_and_each_failure_names_its_cause(site, mailbox, token_server):
    site.pages("root").post("/admin/settings/mail/check")
    with site.app.app_context():
        for batch in deliveries.claim_due():
            deliveries.send(batch)
    assert [message["To"] for message in mailbox.take()] == ["it@campus.test"]

    assert "Check the client id and secret" in failure(site, secret="wrong")
    assert "refuses the OAuth 2 token" in failure(site, scope="")
    assert "535: 5.7.3" in failure(site, scope="mail.send", username="someone.else")
    assert "Check its address" in failure(site, token_url=f"{token_server.issuer}/jwks")
    assert "refused the connection" in failure(site, token_url=f"http://127.0.0.1:{free_port()}")

    def refused_fields(**changes):
        return set(site.api("root", "PATCH", "/settings/mail", **changes)[1]["fields"])

    assert refused_fields(token_url="https://login.campus.test") == {"secret"}
    assert refused_fields(authentication="password") == {"secret"}
    unsafe = {"token_url": "http://login.campus.test", "client_id": "", "username": ""}
    assert refused_fields(**unsafe, secret=SECRET) == set(unsafe)
