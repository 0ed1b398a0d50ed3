"""The exchange with a real provider: what we send, what we refuse, and what happens while it is down."""

import logging
import socket
import threading
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from django.apps import apps
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.test import Client
from django.urls import get_resolver

from support.oidc import CLIENT_ID, DISCOVERY, SECRET, TOKEN, Provider, query_of
from tiebreak.limits.allowances import Rate
from tiebreak.projects.invites import create_invite
from tiebreak.projects.models import Identity

RATER = {"groups": ["raters"]}


def refused(web, status, words):
    assert (web.answer.status_code, web.name) == (status, "")
    assert words in web.answer.text
    assert not User.objects.exists()


def without(name):
    return lambda body: {key: value for key, value in body.items() if key != name}


def test_a_sign_in_sends_pkce_a_nonce_and_the_public_callback(sso, client, settings):
    sso(site="https://tiebreak.test", SCOPES="email groups")
    first, second = (query_of(client.post("/sso/start/?scope=more", HTTP_HOST="localhost").url) for _ in range(2))
    assert first["redirect_uri"] == "https://tiebreak.test/sso/callback/"
    assert (first["code_challenge_method"], first["client_id"]) == ("S256", CLIENT_ID)
    assert set(first["scope"].split()) == {"openid", "email", "groups"}
    assert all(first[name] != second[name] for name in ("code_challenge", "nonce", "state"))


def test_the_provider_gets_the_verifier_and_the_person_gets_in(arrive, provider):
    # The provider gives no token unless the verifier fits the challenge.
    web = arrive("s" * 255, preferred_username="ada", **RATER)
    assert (web.answer.url, web.name) == ("/", "ada")
    assert list(Identity.objects.values_list("issuer", "subject")) == [(provider.url, "s" * 255)]


def test_only_our_four_routes_are_mounted(sso, client):
    routes = {str(one.pattern) for one in get_resolver().namespace_dict["sso"][1].url_patterns}
    assert routes == {"start/", "callback/", "link/", "backchannel-logout/"}
    client.force_login(User.objects.create_superuser("root"), backend="django.contrib.auth.backends.ModelBackend")
    for path in ("/accounts/signup/", "/accounts/password/reset/", "/admin/socialaccount/socialapp/"):
        assert client.get(path, follow=True).status_code == 404


def test_a_sign_in_starts_only_from_our_own_form(sso):
    strict = Client(enforce_csrf_checks=True)
    assert (strict.get("/sso/start/").status_code, strict.post("/sso/start/").status_code) == (405, 403)


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"iss": "https://other.test"}, "names another issuer or client"),
        ({"aud": "another-client"}, "names another issuer or client"),
        ({"exp": 1_000_000}, "has expired"),
        ({"exp": None}, "never expires"),
        ({"nonce": "another"}, "for another sign-in"),
        ({"nonce": None}, "for another sign-in"),
        ({"sub": None}, "no usable subject"),
        ({"sub": "a\0"}, "no usable subject"),
        ({"sub": "someone-else"}, "someone other than"),
    ],
)
def test_a_wrong_id_token_is_refused(arrive, provider, claims, words):
    provider.id_token = claims
    refused(arrive(**RATER), 502, words)


@pytest.mark.parametrize(
    ("path", "edit", "words"),
    [
        (TOKEN, without("id_token"), "sent no ID token"),
        (DISCOVERY, lambda body: body | {"issuer": "https://other.test"}, "names another issuer"),
        (DISCOVERY, without("token_endpoint"), "no https:// address for its token_endpoint"),
        (DISCOVERY, lambda body: body | {"userinfo_endpoint": "http:///me"}, "address for its userinfo_endpoint"),
        (DISCOVERY, list, "has no discovery document"),
        ("/userinfo", list, "someone other than"),
    ],
)
def test_an_unusable_answer_is_refused(arrive, provider, path, edit, words):
    provider.edits[path] = edit
    refused(arrive(**RATER), 502, words)


@pytest.mark.parametrize(
    ("path", "answer", "words"),
    [
        (DISCOVERY, ("Down", 503), "status 503"),
        (DISCOVERY, ("<html>", 200), "did not answer with JSON"),
        (TOKEN, ("", 307, {"Location": "/elsewhere"}), "status 307"),
        (TOKEN, ("Down", 500), "gave no token"),
        ("/userinfo", ("Down", 500), "status 500"),
    ],
)
def test_a_failing_provider_gets_a_page_that_says_so(arrive, provider, path, answer, words):
    provider.instead[path] = lambda: answer
    refused(arrive(**RATER), 502, words)
    assert "/elsewhere" not in provider.paths


def test_a_wrong_client_secret_is_named(arrive, sso):
    sso(CLIENT_SECRET="wrong")
    refused(arrive(**RATER), 502, "client id or secret is wrong")


def test_a_provider_needs_no_userinfo(arrive, provider):
    provider.edits[DISCOVERY] = without("userinfo_endpoint")
    assert (arrive(**RATER).name, "/userinfo" in provider.paths) == ("ada", False)


def test_an_answer_works_once_and_only_in_the_browser_that_asked(sso, provider, client):
    provider.knows("ada", **RATER)
    back = provider.authorize(client.post("/sso/start/"), "ada")
    assert [web.get(back).status_code for web in (Client(), client, client)] == [400, 302, 400]
    assert "was used already" in client.get("/sso/callback/").text


def test_the_providers_refusal_is_told_without_its_own_words(sso, client):
    def answer(**query):
        return client.get("/sso/callback/", {"state": query_of(client.post("/sso/start/").url)["state"], **query}).text

    assert "was cancelled" in answer(error="access_denied")
    assert "the error invalid_scope" in answer(error="invalid_scope")
    assert "555" not in answer(error="Call 555 0100", error_description="Call 555 0100").split("<main")[1]


@pytest.mark.parametrize(
    ("target", "landing"), [("/p/study/?a=1", "/p/study/?a=1"), ("https://other.test/", "/"), ("//other.test", "/")]
)
def test_it_goes_on_only_to_our_own_pages(arrive, target, landing):
    assert arrive(form={"next": target}, **RATER).answer.url == landing


def test_tls_is_verified(sso, arrive, tmp_path, monkeypatch, client):
    import ipaddress
    from datetime import UTC, datetime, timedelta

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    key, name, now = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate, pem = builder.add_extension(hosts, False).sign(key, hashes.SHA256()), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := tmp_path / "provider.pem").write_bytes(certificate.public_bytes(pem) + private)
    with Provider(ssl_context=(str(file), str(file))) as secure:
        sso(ISSUER=secure.url)
        assert "certificate that this site does not trust" in client.post("/sso/start/").text
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(file))
        secure.knows("ada", **RATER)
        assert client.get(secure.authorize(client.post("/sso/start/"), "ada")).url == "/"


def test_while_the_provider_is_down_passwords_work_and_sessions_go_on(arrive, sso, client, settings):
    voter = arrive(**RATER)
    User.objects.create_superuser("root", password="password")
    settings.RATE_LIMITS = {**settings.RATE_LIMITS, "failed_sign_ins": Rate(2, 3600)}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        sso(ISSUER=f"http://127.0.0.1:{closed.getsockname()[1]}")
        for _ in range(3):
            assert "cannot be reached" in client.post("/sso/start/").text
        assert client.post("/admin/login/", {"username": "root", "password": "password"}).status_code == 302
        assert voter.get("/p/study/").status_code == 200


def test_after_a_timeout_no_thread_waits_for_the_provider(sso, provider, client, settings):
    settings.SOCIALACCOUNT_REQUESTS_TIMEOUT, thawed = 0.2, threading.Event()
    provider.instead[DISCOVERY] = lambda: str(thawed.wait(30))
    try:
        assert all("did not answer in time" in client.post("/sso/start/").text for _ in range(3))
    finally:
        thawed.set()
    assert provider.paths.count(DISCOVERY) <= 1


def test_sign_ins_are_limited_by_address(sso, client, settings):
    settings.RATE_LIMITS = {**settings.RATE_LIMITS, "link": Rate(2, 3600)}
    assert [client.post("/sso/start/").status_code for _ in range(3)] == [302, 302, 429]


def test_guessed_passwords_do_not_lock_someone_out_of_single_sign_on(arrive, client):
    arrive(**RATER)
    answers = [client.post("/login/", {"username": "ada", "password": "guess"}).status_code for _ in range(10)]
    assert (answers[-1], arrive(**RATER).name) == (429, "ada")


def test_logs_and_tables_hold_no_secret_and_no_other_claim(arrive, sso, provider, project, caplog, client):
    sso(LOGOUT="provider")
    caplog.set_level(logging.DEBUG, "tiebreak")
    _, invite = create_invite(project, actor="test")
    claims = {"groups": ["raters", "union-members"], "email": "ada@example.com", "name": "Ada Private"}
    arrive("subject-1", preferred_username="ada", **claims)
    arrive("subject-2", name="Refused Person", email="refused@example.com")
    client.post("/sso/start/", {"invite": invite, "next": f"/join/{invite}/"})
    provider.instead[TOKEN] = lambda: ("Refused Person may not", 400)
    arrive("subject-2")
    ours = [record for record in caplog.records if record.name.startswith(("tiebreak", "django", "allauth", "axes"))]
    logged = " ".join(f"{record.getMessage()} {getattr(record, 'facts', '')}" for record in ours)
    stored = [
        *(one._base_manager.values() for one in apps.get_models()),
        map(Session.get_decoded, Session.objects.all()),
    ]
    stored = str([list(rows) for rows in stored])
    assert "refused: no role" in logged
    assert "refused: the provider gave no token" in logged
    assert [word for word in ("subject-1", "ada@", "raters") if word in logged] == []
    hidden = (SECRET, invite, *provider.issued, "union-members", "Private", "Refused Person", "refused@", "subject-2")
    assert [word for word in hidden if word in logged + stored] == []


def test_signing_out_stays_here_unless_told_otherwise(arrive):
    assert arrive(**RATER).post("/logout/").url == "/"


@pytest.mark.parametrize("path", ["/logout/", "/admin/p/study/logout/"])
def test_signing_out_can_go_on_to_the_provider(arrive, sso, provider, signed_in, path):
    sso(LOGOUT="provider")
    web = arrive(groups=["leads"])
    target = web.post(path).url
    assert target.startswith(f"{provider.url}/oauth2/end_session?")
    back = {"client_id": CLIENT_ID, "post_logout_redirect_uri": "http://testserver/login/"}
    assert query_of(target) == {"id_token_hint": provider.issued[-1], **back}
    assert web.get("/").status_code == 302
    assert signed_in("curator").post(path).url == "/"


def test_signing_out_works_while_the_provider_is_down(arrive, sso, provider):
    sso(LOGOUT="provider")
    web = arrive(**RATER)
    provider.instead[DISCOVERY] = lambda: ("Down", 503)
    assert "You are signed out here" in web.post("/logout/").text
    assert web.get("/").status_code == 302


def test_the_provider_can_end_one_session_or_all_of_a_persons(arrive, provider):
    def end(token):
        status = Client(enforce_csrf_checks=True).post("/sso/backchannel-logout/", {"logout_token": token}).status_code
        return status, [web.get("/").status_code == 200 for web in browsers]

    browsers = []
    for subject, sid in (("ada", "laptop"), ("ada", "phone"), ("bob", "laptop")):
        provider.id_token = {"sid": sid}
        browsers.append(arrive(subject, **RATER))
    for bad in (
        "",
        "nonsense",
        provider.issued[2],
        provider.logout_token("ada", key=rsa.generate_private_key(65537, 2048)),
        provider.logout_token("ada", aud="another-client"),
        provider.logout_token("ada", exp=int(time.time()) - 60),
    ):
        assert end(bad) == (400, [True, True, True])
    assert end(provider.logout_token("ada", sid="laptop")) == (200, [False, True, True])
    assert end(provider.logout_token("ada")) == (200, [False, False, True])
