"""A stand-in OpenID provider, over https on loopback, for answers that a real one never gives."""

import base64
import hashlib
import secrets
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from flask import Flask, abort, redirect, request
from joserfc import jwt
from joserfc.jwk import ECKey
from werkzeug.serving import make_server

CLIENT_ID, CLIENT_SECRET = "bookables", "the-client-secret"


def new_key():
    return ECKey.generate_key("P-256", {"kid": "1"})


class Provider:
    """Signs in `person` without asking, or refuses if that is None."""

    def __init__(self):
        self.issuer, self.person = "", None
        self.published_key = self.signing_key = new_key()
        # Overrides claims of the ID token, and of the user info.
        self.token_faults, self.info_faults = {}, {}
        self._codes, self._tokens = {}, {}
        self.app = Flask(__name__)
        self.app.get("/.well-known/openid-configuration")(self.describe)
        for step in (self.keys, self.authorize, self.token, self.info):
            self.app.route(f"/{step.__name__}", methods=["GET", "POST"])(step)

    def describe(self):
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "userinfo_endpoint": f"{self.issuer}/info",
            "jwks_uri": f"{self.issuer}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        }

    def keys(self):
        return {"keys": [self.published_key.as_dict(private=False)]}

    def authorize(self):
        asked, code = request.args.to_dict(), secrets.token_hex()
        assert (asked["client_id"], asked["response_type"]) == (CLIENT_ID, "code")
        assert "openid" in asked["scope"].split()
        self._codes[code] = asked, self.person
        answer = {"code": code} if self.person else {"error": "access_denied"}
        return redirect(f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}")

    def token(self):
        if request.authorization.parameters != {"username": CLIENT_ID, "password": CLIENT_SECRET}:
            return {"error": "invalid_client"}, 401
        asked, person = self._codes.pop(request.form["code"])
        proof = hashlib.sha256(request.form["code_verifier"].encode()).digest()
        assert asked["code_challenge"] == base64.urlsafe_b64encode(proof).decode().rstrip("=")
        assert asked["redirect_uri"] == request.form["redirect_uri"]
        now, access = int(time.time()), secrets.token_hex()
        self._tokens[access] = person
        claims = {"iss": self.issuer, "sub": person["sub"], "aud": CLIENT_ID, "iat": now}
        claims |= {"exp": now + 300, "nonce": asked["nonce"]} | self.token_faults
        signed = jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.signing_key)
        return {"access_token": access, "token_type": "Bearer", "id_token": signed}

    def info(self):
        return (self._tokens.get(request.authorization.token) or abort(401)) | self.info_faults


@contextmanager
def running_provider(certificate):
    provider = Provider()
    tls = certificate.server_context()
    server = make_server("127.0.0.1", 0, provider.app, threaded=True, ssl_context=tls)
    provider.issuer = f"https://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield provider
    finally:
        server.shutdown()
