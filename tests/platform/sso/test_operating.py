"""Setting it up, `doctor`, and switching it on and off."""

import io
import json
import subprocess
import sys
from contextlib import suppress

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from services.sandbox import Sandbox
from support.oidc import DISCOVERY, SECRET, variables
from tiebreak.projects.models import Identity, Member
from tiebreak.sso.configuration import read_configuration

ISSUER = "https://login.test/realm"


def doctor():
    out = io.StringIO()
    with suppress(CommandError):
        call_command("doctor", "--json", stdout=out)
    rows = json.loads(out.getvalue())["checks"]
    return "\n".join(f"{row['status']}: {row['message']}" for row in rows if row["check"].startswith("sso"))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"ISSUER": "http://login.test"}, "ISSUER is refused: give the issuer's https://"),
        ({"ISSUER": "http://localhost.login.test"}, "ISSUER is refused"),
        ({"ISSUER": "http://login.test\\@localhost"}, "ISSUER is refused"),
        ({"ISSUER": "login.test"}, "ISSUER is refused"),
        ({"ISSUER": ISSUER + DISCOVERY}, "without /.well-known/"),
        ({"CLIENT_SECRET": " "}, "also needs TIEBREAK_OIDC_CLIENT_SECRET"),
        ({"site": ""}, "also needs TIEBREAK_URL"),
        ({"ROLES": "raters=annotator"}, "ROLES is refused: it is not JSON at character 1"),
        ({"ROLES": {"raters": "annotator"}}, "ROLES is refused: give {"),
        ({"ROLES": {"raters": {"study": "viewer"}}}, "'raters' in 'study' must be annotator or curator"),
        ({"ROLES": '{"raters": {}, "raters": {"study": "curator"}}'}, "more than once"),
        ({"ROLES": {"@": {"study": "curator"}}}, "neither a group's name nor a domain"),
        ({"ROLES": {"*": {"study": "curator"}}}, "neither a group's name nor a domain"),
        ({"SESSION_HOURS": "0"}, "SESSION_HOURS is refused: give a whole number from 1 to 336"),
        ({"TOKEN_DAYS": "soon"}, "TOKEN_DAYS is refused"),
        ({"LOGOUT": "yes"}, "LOGOUT is refused: give local or provider"),
    ],
)
def test_a_bad_variable_is_named_with_its_cause(given, words):
    with pytest.raises(SystemExit) as stopped:
        read_configuration(variables(**{"ISSUER": ISSUER, **given}))
    assert words in str(stopped.value)


def test_debug_pages_cannot_show_the_secret():
    assert SECRET not in repr(read_configuration(variables(ISSUER=ISSUER)))


def test_while_it_is_off_there_is_no_route_button_or_middleware(client, project, signed_in, settings):
    assert {client.post(f"/sso/{name}/").status_code for name in ("start", "callback", "link")} == {404}
    pages = (client.get("/login/"), client.get("/admin/login/"), signed_in("annotator").get("/"))
    assert not any("/sso/" in page.text for page in pages)
    assert not any(
        "allauth" in name or "sso" in name for name in settings.MIDDLEWARE + settings.AUTHENTICATION_BACKENDS
    )


def test_a_command_loads_no_provider(tmp_path):
    script = "import django, sys; django.setup(); print(*sys.modules)"
    env = Sandbox(tmp_path).env | {"DJANGO_SETTINGS_MODULE": "tiebreak.settings"}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
    assert "allauth.socialaccount.models" in loaded
    assert {"requests", "jwt", "oauthlib", "allauth.socialaccount.providers.oauth2"}.isdisjoint(loaded)


def test_doctor_names_bad_variables_and_repeats_no_secret(tmp_path, provider):
    env = Sandbox(tmp_path).env | variables(ISSUER=provider.url, ROLES="[", SESSION_HOURS="0")
    done = subprocess.run([sys.executable, "-m", "tiebreak", "doctor"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr, SECRET in done.stdout) == (1, "", False)
    for words in ("ROLES is refused", "SESSION_HOURS is refused", "redirect URI http://testserver/sso/callback/"):
        assert words in done.stdout


@pytest.mark.django_db(transaction=True)
def test_doctor_finds_what_would_keep_people_out(arrive, sso, provider, settings, monkeypatch):
    arrive(groups=["raters"])
    assert "ok: Accounts that use single sign-on: 1." in doctor()
    User.objects.create_superuser("root")
    Identity.objects.update(issuer=ISSUER)
    sso(ROLES={"raters": {"stduy": "annotator", "*": "annotator"}}, LOGOUT="provider")
    provider.edits[DISCOVERY] = lambda body: body | {"code_challenge_methods_supported": [], "end_session_endpoint": ""}
    found = doctor()
    assert f"fault: Single sign-on refuses everyone, because the accounts belong to another issuer: {ISSUER}" in found
    for words in (
        "No superuser has a password",
        "do not exist: stduy.",
        "no TLS",
        "PKCE",
        "no address for signing out",
    ):
        assert words in found
    sso(ISSUER=f"{provider.url}/")
    assert (
        f"fault: Nobody can use single sign-on: the provider names another issuer. It calls itself {provider.url}."
        in doctor()
    )
    settings.SSO = None
    monkeypatch.setenv("TIEBREAK_OIDC_CLIENT_ID", "tiebreak")
    assert doctor().splitlines() == [
        "warning: Single sign-on is off, though some of its variables are set.",
        "warning: Accounts that cannot sign in while single sign-on is off: 1.",
    ]


def test_after_switching_it_off_a_password_opens_the_account(arrive, sso, settings):
    sso(LOGOUT="provider")
    web = arrive(groups=["leads"])
    settings.SSO, settings.ROOT_URLCONF = None, "tiebreak.urls"
    assert web.get("/admin/p/study/projects/member/").status_code == 200
    assert web.post("/logout/").url == "/"
    (user := User.objects.get()).set_password("password")
    user.save()
    assert Client().post("/admin/login/", {"username": "ada", "password": "password"}).status_code == 302
    user.delete()
    assert (Identity.objects.count(), Member.objects.get().user) == (0, None)


def test_a_backup_made_while_it_is_on_is_restored_while_it_is_off(tmp_path, provider):
    (tmp_path / "on").mkdir()
    (tmp_path / "off").mkdir()
    on, off = Sandbox(tmp_path / "on").migrated(), Sandbox(tmp_path / "off")
    on.env |= variables(ISSUER=provider.url, ROLES={"raters": {"*": "annotator"}})
    sign_in = f"""
from django.conf import settings
from django.core.management import call_command
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.sso import accounts, claims
person = claims.read_person({{"iss": "{provider.url}", "sub": "1", "groups": "raters"}}, {{}}, "groups")
find_or_create_project("study")
accounts.admit(person, settings.SSO)
call_command("migrate", check_unapplied=True)
call_command("backup", r"{tmp_path / "backup.zip"}")
"""
    subprocess.run([sys.executable, "-m", "tiebreak", "shell", "-v0", "-c", sign_in], env=on.env, check=True)
    restored, listed = off.run_all(["restore", tmp_path / "backup.zip"], ["sso"])
    assert restored["migrated"] == []
    assert [(one["issuer"], one["subject"]) for one in listed["accounts"]] == [(provider.url, "1")]
    assert off.query("SELECT from_groups FROM projects_member") == [(1,)]
