"""Gets the mail server's OAuth 2 access token, with the client credentials grant."""

import json
from typing import Any

from bookables.errors import Unreachable
from bookables.services.people import campus_http
from bookables.services.people.campus_servers import Mail

TIMEOUT_SECONDS = 10
_ADVICE = {
    "invalid_client": "Check the client id and secret. The secret may have expired.",
    "unauthorized_client": "Check the client id, and the tenant in the token address.",
    "invalid_scope": "Check the scope.",
}


def fetch(server: Mail) -> str:
    """Returns a new token. One connection sends a whole batch, so none is kept."""
    form = {
        "grant_type": "client_credentials",
        "client_id": server.client_id,
        "client_secret": server.readable_secret(),
    }
    if server.scope:
        form["scope"] = server.scope
    try:
        status, body = campus_http.fetch(server, server.token_url, TIMEOUT_SECONDS, form)
    except Unreachable as error:
        raise Unreachable(f"Cannot use the token server. {error}") from None
    answer = _json_object(body)
    if isinstance(token := answer.get("access_token"), str):
        return token
    if not isinstance(code := answer.get("error"), str):
        raise Unreachable(
            f"The token server answered with HTTP {status}, and no token. Check its address."
        )
    said = f"{code}: {answer.get('error_description', '')}".replace(server.secret, "(hidden)")
    said = "".join(filter(str.isprintable, " ".join(said.split())))[:200].rstrip(": ")
    advice = _ADVICE.get(code, "Check its address, and the client.")
    raise Unreachable(f"The token server gives no token ({said}). {advice}")


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
