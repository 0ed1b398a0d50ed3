import json
import logging

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import CommandError

from support.stand_in import Answer, completion, refusal
from tiebreak import http
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.prices import prices_of, set_prices

KEY = "sk-very-secret-0123456789"
LIST = "/api/v1/projects/study/endpoints/"
FORM = {"name": "new", "model": "m", "limit_name": "max_tokens", "concurrency": 4, "timeout": 600}


@pytest.fixture
def keyed(endpoint, monkeypatch):
    monkeypatch.setenv("THE_KEY", f"{KEY}\n")
    listed = endpoint("new", "--key-env", "THE_KEY", "--price-in", "1", "--price-out", "2")
    monkeypatch.delenv("THE_KEY")
    return listed


def test_the_key_reaches_the_server_and_nothing_else(keyed, stand_in, command, load, signed_in, api, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    load([{"prompt": prompt} for prompt in "abc"])
    stand_in.answers += [completion(f"You sent {KEY}."), refusal(400, f"Bad {KEY}"), refusal(401, "Bad sk-ver****6789")]
    command("endpoint", "study", "new", "--concurrency", "1")
    with pytest.raises(CommandError) as stopped:
        command("generate", "study", "--endpoint", "new")
    assert {request.headers["Authorization"] for request in stand_in.requests} == {f"Bearer {KEY}"}
    web, pk = signed_in("curator"), Endpoint.objects.get().pk
    pages = ("", f"{pk}/change/", f"{pk}/edit/")
    seen = [
        *(web.get(f"/admin/p/study/endpoints/endpoint/{page}").text for page in pages),
        web.post("/admin/p/study/endpoint/", {"key": KEY, "initial-name": ""}).text,
        *(str(list(model._base_manager.values())) for model in apps.get_models()),
        *(api("curator", "script").get(LIST).text, json.dumps(keyed), str(stopped.value), caplog.text),
        *capsys.readouterr(),
    ]
    assert not [text for text in seen if "very-secret" in text or "sk-ver*" in text]
    assert keyed["endpoints"][0]["has_key"]


def test_a_stored_key_never_goes_to_another_server(keyed, api, stand_in, settings):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.0/8"]
    curator, url = api("curator"), f"/api/v1/endpoints/{Endpoint.objects.get().pk}/"
    assert "Give the key again" in curator.patch(url, {"url": "http://127.0.0.1:9/v1"}, format="json").json()["key"][0]
    assert curator.patch(url, {"url": f"{stand_in.url}/beta", "concurrency": 9}, format="json").json()["has_key"]


def test_only_an_operator_may_give_a_private_address(project, api, signed_in, stand_in, client):
    given, curator = {"name": "new", "url": stand_in.url, "model": "m"}, signed_in("curator")
    assert "private, loopback" in api("curator", "script").post(LIST, given, format="json").json()["url"][0]
    assert "private, loopback" in curator.post("/admin/p/study/endpoint/", FORM | given).text
    client.force_login(User.objects.create_superuser("root"), backend="django.contrib.auth.backends.ModelBackend")
    assert client.post("/admin/p/study/endpoint/", FORM | given).status_code == 302
    page = f"/admin/p/study/endpoints/endpoint/{Endpoint.objects.get().pk}/"
    assert "new answered in" in curator.post(f"{page}test/", follow=True).text
    assert "private, loopback" in curator.post(f"{page}edit/", FORM | {"url": f"{stand_in.url}/x"}).text


def test_the_address_is_checked_again_at_each_use(project, api, stand_in, settings):
    settings.TIEBREAK_WEBHOOK_NETWORKS, curator = ["127.0.0.0/8"], api("curator")
    made = curator.post(LIST, {"name": "new", "url": stand_in.url, "model": "m"}, format="json").json()
    assert curator.post(f"/api/v1/endpoints/{made['id']}/test/").json()["ok"]
    settings.TIEBREAK_WEBHOOK_NETWORKS = []
    assert curator.post(f"/api/v1/endpoints/{made['id']}/test/").status_code == 400
    assert len(stand_in.requests) == 1


def test_a_call_goes_to_the_checked_address_that_answers(project, command, stand_in, monkeypatch):
    monkeypatch.setattr(http, "resolve", lambda host: ["::1", "127.0.0.1"])
    url = stand_in.url.replace("127.0.0.1", "models.invalid")
    assert command("endpoint", "study", "new", "--url", url, "--model", "m", "--test")["test"]["ok"]
    assert stand_in.requests[0].headers["Host"] == url.split("/")[2]


def test_a_key_does_not_cross_the_internet_in_the_clear(project, api, monkeypatch):
    monkeypatch.setattr(http, "resolve", lambda host: ["93.184.215.14"])
    given = {"name": "new", "url": "http://models.invalid/v1", "model": "m", "key": KEY}
    assert "https" in api("curator").post(LIST, given, format="json").json()["url"][0]


def test_no_route_can_name_a_variable(project, api, stand_in):
    given = {"name": "new", "url": stand_in.url, "model": "m", "key_env": "HOME"}
    assert "no such field" in api("curator").post(LIST, given, format="json").json()["key_env"][0]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (refusal(401, "Wrong key."), "refused the key. It said: Wrong key."),
        (Answer(b"<h1>Not found</h1>", 404), "ends in /v1"),
        (Answer(b"<h1>Welcome</h1>"), "not a chat completion"),
        (refusal(500, "Loading."), "answered 500. It said: Loading."),
    ],
)
def test_the_test_makes_one_call_and_explains_a_failure(endpoint, stand_in, answer, said):
    stand_in.answers.append(answer)
    with pytest.raises(CommandError, match=said):
        endpoint("new", "--test")
    assert len(stand_in.requests) == 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--concurrency", "0"), "concurrency"),
        (("--price-in", "1"), "both input and output"),
        (("--price-in", "nan", "--price-out", "1"), "price_in"),
        (("--price-in", "1", "--price-out", "1", "--price-cached", "2"), "cannot cost more"),
        (("--param", "max_tokens=5"), "Set the output limit"),
        (("--param", "n=5"), "cannot be among"),
        (("--param", "top_p=NaN"), "JSON object"),
        (("--key-env", "sk-pasted-by-mistake"), "^--key-env takes the name of a variable that holds the key, and this"),
    ],
)
def test_bad_settings_are_refused(endpoint, flags, said):
    with pytest.raises(CommandError, match=said):
        endpoint("new", *flags)
    assert not Endpoint.objects.exists()


@pytest.mark.parametrize("ending", ["/chat/completions", "?key=secret"])
def test_a_url_is_only_the_base(project, command, stand_in, ending):
    with pytest.raises(CommandError, match="only the base URL"):
        command("endpoint", "study", "new", "--url", stand_in.url + ending, "--model", "m")


def test_a_change_leaves_the_rest_and_the_router_shares_the_price(project, endpoint, command):
    set_prices(project, {"old": {"input": 5, "output": 6}}, actor="test")
    endpoint("old")
    endpoint("new", "--param", "top_p=0.5", "--param", "seed=1", "--price-in", "1", "--price-out", "2")
    new, old = command("endpoint", "study", "new", "--param", "seed=", "--concurrency", "9")["endpoints"]
    assert (new["parameters"], new["concurrency"], new["price_out"], old["price_out"]) == ({"top_p": 0.5}, 9, 2, 6)
    assert prices_of(project)["new"] == {"input": 1, "output": 2}
    assert [one["name"] for one in command("endpoint", "study", "new", "--remove")["endpoints"]] == ["old"]


def test_a_key_that_cannot_be_opened_is_a_clear_error(keyed, command, settings):
    settings.SECRET_KEY, settings.OLD_SECRET_KEYS = "another key, as after a restore elsewhere", []
    with pytest.raises(CommandError, match="TIEBREAK_OLD_SECRET_KEYS"):
        command("endpoint", "study", "new", "--test")


def test_a_placeholder_key_is_hidden_in_errors_but_stays_in_answers(endpoint, stand_in, monkeypatch):
    monkeypatch.setenv("THE_KEY", "anything")
    stand_in.answers += [completion("Ask me anything."), refusal(401, "Bad key anything")]
    assert endpoint("new", "--key-env", "THE_KEY", "--test")["test"]["message"].endswith("Ask me anything.")
    with pytest.raises(CommandError, match=r"Bad key \[key\]"):
        endpoint("new", "--test")


def test_a_key_is_hidden_however_json_spells_it(endpoint, stand_in, monkeypatch):
    monkeypatch.setenv("THE_KEY", "abcdefgh/ijklmnop+qrstu")
    stand_in.answers.append(Answer(rb'{"error": "Bad abcdefgh\/ijklmnop\u002bqrstu."}', 401))
    with pytest.raises(CommandError, match=r"Bad \[key\]\.$"):
        endpoint("new", "--key-env", "THE_KEY", "--test")
