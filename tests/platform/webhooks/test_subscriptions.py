import io

import pytest
from django.core.management import CommandError, call_command

from tiebreak.projects.configuration import find_or_create_project
from tiebreak.webhooks import subscriptions
from tiebreak.webhooks.models import Delivery, Webhook

API, ADMIN = "/api/v1/projects/study/", "/admin/p/study/webhooks/"


def test_the_api(project, api, receiver, deliver, monkeypatch):
    curator = api("curator")
    assert list(curator.post(f"{API}webhooks/", {"url": "http://10.0.0.1/"}).json()) == ["url"]
    assert list(curator.post(f"{API}webhooks/", {"url": receiver.url, "events": ["x"]}).json()) == ["events"]
    made = curator.post(f"{API}webhooks/", {"url": receiver.url}).json()
    own = f"/api/v1/webhooks/{made['id']}/"
    assert made.pop("secret") == Webhook.objects.get().secret
    assert curator.get(f"{API}webhooks/").json()["results"] == [made] == [curator.get(own).json()]
    assert curator.post(f"{own}rotate/").json()["secret"] == Webhook.objects.get().secret
    assert "whsec_" not in curator.get(f"{API}audit/").text

    receiver.answers.append(500)
    delivery = curator.post(f"{own}test/")["Location"]
    deliver()
    [failed] = curator.get(f"{API}deliveries/?status=failed&webhook={made['id']}").json()["results"]
    assert (failed["error"], failed["next_attempt"]) == ("The receiver answered 500.", None)
    assert curator.post(f"{delivery}retry/").status_code == 202
    deliver()
    assert curator.get(delivery).json()["status"] == "delivered"
    assert curator.post(f"{delivery}retry/").status_code == 409

    changes = {"is_active": False, "events": ["study.finished"]}
    assert curator.patch(own, changes).json().items() >= changes.items()
    assert curator.post(f"{own}test/").status_code == 409
    stranger = api("curator", project=find_or_create_project("other"))
    assert {stranger.get(delivery).status_code, stranger.post(f"{own}rotate/").status_code} == {404}
    monkeypatch.setattr(subscriptions, "MAX_WEBHOOKS", 1)
    assert curator.post(f"{API}webhooks/", {"url": receiver.url}).status_code == 409
    assert (curator.delete(own).status_code, Delivery.objects.count()) == (204, 0)


def test_the_command(project, command, receiver):
    made = command("webhook", "study", "--add", receiver.url, "--event", "study.finished")
    receiver.answers.append(404)
    with pytest.raises(CommandError, match="answered 404"):
        command("webhook", "study", "--test", made["id"])
    [failed] = command("webhook", "study", "--deliveries", made["id"])["deliveries"]
    assert command("webhook", "study", "--retry", failed["id"])["deliveries"][0]["status"] == "delivered"
    assert command("webhook", "study", "--rotate", made["id"])["secret"] != made["secret"]
    command("webhook", "study", "--change", made["id"], "--event", "version.swapped")
    out = io.StringIO()
    call_command("webhook", "study", "--disable", made["id"], stdout=out)
    assert out.getvalue().split()[-3:] == [receiver.url, "version.swapped", "off"]
    with pytest.raises(CommandError, match="has no webhook"):
        command("webhook", find_or_create_project("other").slug, "--remove", made["id"])
    assert command("webhook", "study", "--remove", made["id"]) == {"webhooks": []}


def test_the_admin(signed_in, receiver, deliver):
    web, url = signed_in("curator"), f"{receiver.url}<b>"
    assert (
        "private, loopback"
        in web.post("/admin/p/study/webhook/", {"url": "http://[::1]/", "events": "study.finished"}).text
    )
    shown = web.post("/admin/p/study/webhook/", {"url": url, "events": "study.finished"}).text
    webhook = Webhook.objects.get()
    own = f"{ADMIN}webhook/{webhook.pk}/"
    assert webhook.secret in shown
    receiver.answers.append(500)
    delivery = web.post(f"{own}test/").url
    deliver()
    assert "Failing" in web.get(f"{ADMIN}webhook/").text
    log = f"{ADMIN}delivery/?webhook__id__exact={webhook.pk}"
    for page in (f"{own}change/", delivery, log):
        text = web.get(page).text
        assert ("answered 500" in text, "whsec_" in text, "key=1<b>" in text) == (True, False, False), page
    web.post(f"{own}switch/")
    assert "switched off" in web.post(delivery.replace("change", "retry"), follow=True).text
    web.post(f"{own}switch/", {"on": ""})
    web.post(delivery.replace("change", "retry"))
    assert deliver()["delivered"] == 1
    web.post(f"{own}edit/", {"url": url, "events": "version.swapped"})
    rotated = web.post(f"{own}rotate/").text
    webhook.refresh_from_db()
    assert (webhook.secret in rotated, webhook.secret in shown, webhook.events) == (True, False, ["version.swapped"])
    web.post(f"{own}remove/")
    assert not Webhook.objects.exists()
