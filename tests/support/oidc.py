"""oidc-provider-mock on a loopback port, with the checks that it lacks and ways to make it misbehave."""

import base64
import hashlib
import json
import re
import runpy
import sys
import threading
import time
import uuid
from types import ModuleType
from urllib.parse import parse_qsl, urlsplit

import requests

from tiebreak.sso.configuration import read_configuration

CLIENT_ID, SECRET, SITE = "tiebreak", "the-client-secret", "http://testserver"
DISCOVERY, AUTHORIZE, TOKEN = "/.well-known/openid-configuration", "/oauth2/authorize", "/oauth2/token"


def variables(site=SITE, **given):
    named = {"CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": SECRET, **given}
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in named.items()}
    return {"TIEBREAK_URL": site, **{f"TIEBREAK_OIDC_{name}": text for name, text in texts.items()}}


def switch_on(settings, monkeypatch, site=SITE, **given):
    """Sets what the variables would have at start-up, and builds the product's routes again."""
    settings.TIEBREAK_URL, settings.SSO = site, read_configuration(variables(site, **given))
    routes = ModuleType("urls_with_sso")
    vars(routes).update(runpy.run_path(sys.modules["tiebreak.urls"].__file__))
    monkeypatch.setitem(sys.modules, routes.__name__, routes)
    settings.ROOT_URLCONF = routes.__name__


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Provider:
    """`edits[path]` changes an answer's JSON, `instead[path]` replaces the answer, and `id_token` overrides claims."""

    def __init__(self, ssl_context=None):
        # Flask takes a while to load, and most runs of the tests do not need it.
        import oidc_provider_mock
        from werkzeug.serving import make_server

        app = oidc_provider_mock.app()
        app.before_request(self._before)
        app.after_request(self._after)
        self.server = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=ssl_context)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.server.server_port}"
        self.reset()

    def reset(self):
        self.edits, self.instead, self.id_token, self.challenges, self.paths, self.issued = {}, {}, {}, {}, [], []

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def _before(self):
        from flask import g, request

        self.key = g.oidc_provider_mock_storage.jwk.as_dict(is_private=True)
        self.paths.append(request.path)
        if request.path in self.instead:
            return self.instead[request.path]()
        if request.path == TOKEN:
            if request.form.get("client_secret") != SECRET:
                return {"error": "invalid_client"}, 401
            digest = hashlib.sha256(request.form.get("code_verifier", "").encode()).digest()
            if self.challenges.get(request.form["code"]) != base64.urlsafe_b64encode(digest).decode().rstrip("="):
                return {"error": "invalid_grant"}, 400
        return None

    def _after(self, response):
        import jwt
        from flask import request

        if request.path == AUTHORIZE and response.location:
            self.challenges[query_of(response.location).get("code")] = request.args.get("code_challenge")
        if response.mimetype == "text/html":
            # Its style sheet is on the internet.
            response.set_data(re.sub("<link[^>]*>", "", response.get_data(as_text=True)))
        if response.is_json and response.status_code == 200:
            body = response.get_json()
            if request.path == TOKEN:
                claims = jwt.decode(body["id_token"], options={"verify_signature": False})
                body["id_token"] = self.sign(claims | self.id_token)
                self.issued += [request.form["code"], body["access_token"], body["id_token"]]
            response.set_data(json.dumps(self.edits.get(request.path, dict)(body)))
        return response

    def sign(self, claims, key=None):
        """A token with these claims, less those that are None."""
        import jwt

        present = {name: value for name, value in claims.items() if value is not None}
        kid = self.key["kid"]
        return jwt.encode(present, key or jwt.PyJWK(self.key).key, "RS256", headers={"kid": kid})

    def logout_token(self, subject, key=None, **claims):
        events = {"http://schemas.openid.net/event/backchannel-logout": {}}
        usual = {"iss": self.url, "aud": CLIENT_ID, "iat": int(time.time()), "exp": int(time.time()) + 120}
        return self.sign({**usual, "jti": uuid.uuid4().hex, "sub": subject, "events": events, **claims}, key)

    def knows(self, subject, **claims):
        """Adds a person, or replaces their claims."""
        given = {"preferred_username": subject, "groups": [], **claims}
        present = {name: value for name, value in given.items() if value is not None}
        requests.put(f"{self.url}/users/{subject}", json=present, timeout=30).raise_for_status()

    def authorize(self, answer, subject):
        """Follows our redirect and signs in. Returns the address that the provider sends the browser back to."""
        assert answer.status_code == 302, answer.text
        return requests.post(answer.url, {"sub": subject}, allow_redirects=False, timeout=30).headers["Location"]
