"""The settings as an operator's environment makes them."""

import runpy
import secrets
import subprocess
import sys

import pytest
from django.contrib.auth.models import User

from services.sandbox import Sandbox
from tiebreak.home import secret_key
from tiebreak.settings import environment, security

PUBLIC = "https://tiebreak.example.com"


@pytest.fixture
def settings_with(monkeypatch):
    def read(**variables):
        monkeypatch.setattr(environment, "TIEBREAK_URL", PUBLIC)
        for name, value in variables.items():
            monkeypatch.setenv(f"TIEBREAK_{name}", value)
        return runpy.run_path(security.__file__)

    return read


def test_the_deployment_check_is_clean(tmp_path):
    env = Sandbox(tmp_path).env | {"DJANGO_SETTINGS_MODULE": "tiebreak.settings", "TIEBREAK_URL": PUBLIC}
    command = [sys.executable, "-m", "tiebreak", "check", "--deploy", "--fail-level", "WARNING"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "System check identified no issues (2 silenced).\n"), done.stderr


def test_only_the_reach_of_hsts_is_silenced_and_the_operator_can_widen_it(settings_with):
    usual, widest = settings_with(), settings_with(HSTS="preload")
    assert usual["SILENCED_SYSTEM_CHECKS"] == ["security.W005", "security.W021"]
    names = ("SECURE_HSTS_INCLUDE_SUBDOMAINS", "SECURE_HSTS_PRELOAD", "SECURE_HSTS_SECONDS")
    assert [usual[name] for name in names] == [False, False, 30 * 24 * 3600]
    assert [widest[name] for name in names] == [True, True, 365 * 24 * 3600]


def test_there_is_no_default_key_or_account(db, tmp_path_factory, settings_with):
    made = {secret_key(tmp_path_factory.mktemp("home")) for _ in range(2)}
    assert len(made) == 2
    for key in (*made, secrets.token_hex(32)):
        assert settings_with(SECRET_KEY=key)["SECRET_KEY"] == key
    assert not User.objects.exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SECRET_KEY", "changeme"),
        ("SECRET_KEY", "ab" * 40),
        ("SECRET_KEY", "please-change-this-key" * 3),
        ("SECRET_KEY", "django-insecure-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGH"),
        ("LIMIT_API", "1234"),
        ("LIMIT_LINK", "0/s"),
        ("PROXIES", "-1"),
        ("HSTS", "yes"),
    ],
)
def test_a_bad_value_is_refused_by_name_and_not_repeated(settings_with, name, value):
    with pytest.raises(SystemExit, match=f"^TIEBREAK_{name} is refused: give") as stop:
        settings_with(**{name: value})
    assert value not in str(stop.value)
