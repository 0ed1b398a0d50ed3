"""A secret through the life of its key: stored, changed, lost, and restored elsewhere."""

import io
import zipfile

import pytest
import standardwebhooks
from django.core.management import CommandError

from tiebreak.backups.management.commands import restore
from tiebreak.encryption import count_secrets
from tiebreak.monitoring.doctor_checks import secrets as check_secrets
from tiebreak.webhooks import subscriptions
from tiebreak.webhooks.jobs import check_webhooks
from tiebreak.webhooks.models import Delivery, Webhook

ANOTHER_KEY = "another key"


@pytest.fixture
def signs_with(command, receiver):
    def check(secret):
        command("webhook", "study", "--test", Webhook.objects.get().pk)
        request = receiver.requests[-1]
        return standardwebhooks.Webhook(secret).verify(request.body, request.headers)["type"] == "webhook.test"

    return check


@pytest.fixture
def change_key(settings):
    """Gives the server another key, and returns the one that it had."""

    def change():
        old, settings.SECRET_KEY, settings.OLD_SECRET_KEYS = settings.SECRET_KEY, ANOTHER_KEY, []
        return old

    return change


def statuses(check):
    return [finding.status for finding in check()]


def test_no_row_holds_a_secret(webhook, command):
    first, second = webhook.secret, command("webhook", "study", "--rotate", webhook.pk)["secret"]
    stored = str(list(Webhook.objects.values()))
    assert [secret for secret in (first, second) if secret.removeprefix("whsec_") in stored] == []


def test_the_key_can_be_changed_with_no_new_secret(webhook, command, settings, change_key, signs_with):
    first, second = webhook.secret, command("webhook", "study", "--rotate", webhook.pk)["secret"]
    settings.OLD_SECRET_KEYS = [change_key()]
    assert signs_with(second)
    assert statuses(check_secrets) == ["warning"]
    assert command("reencrypt") == {"reencrypted": 2, "unreadable": 0}
    settings.OLD_SECRET_KEYS = []
    assert signs_with(first)
    assert signs_with(second)
    assert (statuses(check_secrets), command("reencrypt")["reencrypted"]) == (["ok"], 0)


def test_without_its_key_a_webhook_sends_nothing_until_it_has_a_new_secret(
    webhook, command, api, receiver, change_key, signs_with
):
    change_key()
    with pytest.raises(CommandError, match=r"Nothing was sent.*TIEBREAK_OLD_SECRET_KEYS"):
        command("webhook", "study", "--test", webhook.pk)
    with pytest.raises(CommandError, match="Left under a missing key: 1"):
        command("reencrypt")
    assert (receiver.requests, statuses(check_secrets)) == ([], ["fault"])
    assert f"--rotate {webhook.pk}" in next(check_webhooks()).remedy
    curator, own = api("curator"), f"/api/v1/webhooks/{webhook.pk}/"
    assert curator.patch(own, {"is_active": False}).status_code == 200
    assert curator.patch(own, {"is_active": True}).status_code == 409
    secret = curator.post(f"{own}rotate/").json()["secret"]
    assert curator.patch(own, {"is_active": True}).status_code == 200
    assert signs_with(secret)
    assert statuses(check_secrets) == ["ok"]


def test_the_doctor_warns_of_a_key_that_other_hosts_cannot_have(webhook, settings):
    settings.REDIS_URL = "redis://127.0.0.1/0"
    [finding] = check_secrets()
    assert (finding.status, "TIEBREAK_SECRET_KEY" in finding.remedy) == ("warning", True)


@pytest.mark.django_db(transaction=True)
def test_a_copy_restored_without_its_key_loses_no_secret_and_posts_nothing_until_it_is_switched_on(
    webhook, command, receiver, deliver, settings, change_key, tmp_path
):
    secret, backup = webhook.secret, tmp_path / "study.zip"
    subscriptions.send_test(webhook)
    assert command("backup", backup)["secrets_encrypted"]
    with zipfile.ZipFile(backup) as archive:
        assert not any(b"whsec_" in archive.read(name) for name in archive.namelist())

    original = change_key()
    restored = command("restore", backup, "--replace")
    assert restored["paused_webhooks"] == [{"project": "study", "id": webhook.pk}]
    restore.Command(stdout=(out := io.StringIO())).show(restored)
    assert f"tiebreak webhook study --enable {webhook.pk}" in out.getvalue()
    assert "TIEBREAK_OLD_SECRET_KEYS" in out.getvalue()

    settings.OLD_SECRET_KEYS = [original]
    assert (restored["unreadable_secrets"], count_secrets().unreadable) == (1, 0)
    deliver()
    assert (receiver.requests, Delivery.objects.get().status) == ([], "pending")
    command("webhook", "study", "--enable", webhook.pk)
    deliver()
    [request] = receiver.requests
    assert standardwebhooks.Webhook(secret).verify(request.body, request.headers)
