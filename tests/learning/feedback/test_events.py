import json
from collections import Counter
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from annotations.models import Comparison
from learning.feedback.keywords import Definition, Sorter
from learning.feedback.models import Event
from learning.feedback.rows import parse_event
from support.feedback import thumb


@pytest.mark.parametrize(
    ("record", "signal"),
    [
        *(({"signal": word}, 1) for word in ("positive", "UP", "Good", "thumbsup", "Thumbs_Up", "👍", "👍🏽", True, 1)),
        *(({"feedback": word}, -1) for word in ("Negative", "down", "BAD", "thumbsdown", "thumbs_down", "👎", -1)),
        *(({"feedback": word}, 1) for word in ("like", "Liked", "upvote", "Thumb up", "helpful", "1.0")),
        *(({"feedback": word}, -1) for word in ("dislike", "DISLIKED", "down-vote", "Not helpful", "no", "-1.0")),
        *(({"signal": word, "reward": None}, 0) for word in (None, "neutral", "meh")),
        *(({"reward": 0.2}, 1), ({"reward": -1}, -1), ({"reward": 0}, 0), ({"reward": 0, "signal": "up"}, 1)),
        *(({"label": False}, -1), ({"label": 0}, -1), ({"kto_tag": "True"}, 1), ({"context": "no signal"}, 0)),
    ],
)
def test_signals(record, signal):
    assert parse_event(record, Counter()).signal == signal


@pytest.mark.parametrize(
    ("keyword", "matches", "misses"),
    [
        ("pr", ["the PR.", "two PRs", "pr_review"], ["improve", "pred", "print"]),
        ("commit", ["committed", "Committing", "commits"], ["committee", "commitment"]),
        ("merge", ["merged", "merging"], ["emerge"]),
        ("plan", ["planned"], ["planes", "planed"]),
        ("query", ["queries", "queried"], ["quer"]),
        ("pull request", ["Pull-requests"], ["pull the request", "pull"]),
        ("c++", ["in C++,"], ["in c"]),
        ("测试", ["运行测试失败"], ["测量"]),
    ],
)
def test_keywords_are_whole_words_and_their_inflections(keyword, matches, misses):
    sorter = Sorter([Definition("it", (keyword,), ())])
    assert [text for text in matches + misses if sorter.hits([text])] == matches


def test_both_logs_load_and_are_sorted(send):
    new = dict.fromkeys(("context", "whatWentWrong", "whatToChange", "whatWorked", "tags", "richContext"))
    send(
        [
            {**new, "id": "a", "signal": "negative", "whatWentWrong": "pushed failing tests"},
            {**new, "id": "b", "signal": "positive", "context": "improve it", "richContext": {"error": None}},
            {"message": "ok", "last_action": None, "last_tool": "Grep", "reward": 1, "intensity": 4},
            {"last_tool": "GrepAll", "feedback": "down"},
            {"signal": "up", "tags": ["Security"]},
            {"signal": "up", "context": "git", "category": "billing"},
        ]
    )
    found = [" ".join(event.category_names) for event in Event.objects.order_by("pk")]
    assert found == ["git testing", "uncategorized", "search", "uncategorized", "security", "billing"]


def test_a_file_without_a_signal_is_refused_until_one_is_mapped(send):
    thumbs = [("x", 1), ("y", -1), ("x", 1)]
    log = [{"id": f"e{n}", "data": {"rating": up, "model_id": model}} for n, (model, up) in enumerate(thumbs)]
    with pytest.raises(CommandError, match=r"no row says up or down.* --map signal=data\.rating"):
        send(log)
    assert send(log, "--map", "signal=data.rating", "--map", "model=data.model_id")["added"] == 3
    assert list(Event.objects.order_by("pk").values_list("model", "signal")) == thumbs
    assert send([{"context": "Only a remark"}], "--map", "signal=")["added"] == 1


@pytest.mark.parametrize(
    ("signals", "cause"),
    [(["yay", "nay"], "The signals are 'yay', 'nay'"), ([None, ""], "no row says"), ([5, 1, 3], "look like a scale")],
)
def test_signals_that_would_be_lost_or_misread_are_refused(send, signals, cause):
    with pytest.raises(CommandError, match=cause):
        send([{"id": str(n), "signal": signal} for n, signal in enumerate(signals)])
    assert not Event.objects.exists()


def test_time_zones_and_the_future(send):
    times = ("2020-01-01T12:00:00+05:00", "2020-01-01T12:00:00", "2999-01-01T00:00:00Z")
    send([{"timestamp": time, "signal": "up"} for time in times])
    zoned, bare, future = Event.objects.order_by("pk").values_list("time", flat=True)
    assert (zoned, bare) == (datetime(2020, 1, 1, 7, tzinfo=UTC), datetime(2020, 1, 1, 12, tzinfo=UTC))
    assert 0 <= (timezone.now() - future).total_seconds() < 60


def test_a_log_that_has_grown_adds_only_its_end(send):
    rows = [thumb(id=1478720431326732291), *[thumb()] * 2, thumb(days=-9)]
    assert [send(rows)["added"], send(rows)["added"], send([*rows, thumb("down")])["added"]] == [4, 0, 1]
    assert Event.objects.filter(external_id="1478720431326732291").exists()


def test_a_bad_row_is_named_and_nothing_is_kept(send):
    with pytest.raises(CommandError, match=r"2.*intensity must be a number from 0 to 5"):
        send([thumb(), thumb(intensity=11)])
    with pytest.raises(CommandError, match="comparisons, not feedback"):
        send([{"prompt": "p", "chosen": "a", "rejected": "b"}])
    assert not Event.with_hidden.exists()


def test_a_config_sorts_old_events_again(send, feedback, tmp_path):
    send([thumb(context="refunded the commit")])
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"billing": {"keywords": ["refund"], "tools": []}}))
    feedback("--config", config)
    assert {name: one["samples"] for name, one in feedback("--reliability")["categories"].items()} == {"billing": 1}
    for text, cause in (
        ("{", "line 1"),
        ('{"a": {"keywords": "b"}}', "list"),
        ('{"a": {"keywords": ["?"]}}', "letter"),
    ):
        config.write_text(text)
        with pytest.raises(CommandError, match=rf"config\.json.*{cause}"):
            feedback("--train", "--config", config)


def test_kto_rows_come_in_and_go_out(send, project, tmp_path):
    asked, said = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": " So."}
    plain = {"prompt": "Commit it", "completion": "Done", "label": True}
    send([plain, {"prompt": [asked], "completion": [said], "label": False}, {"messages": [asked, said], "label": True}])
    send([thumb(prompt="no response"), thumb("neutral", prompt="p", response="r")])

    def export(*flags):
        call_command("export", project.slug, "--format", "kto", "-o", str(tmp_path / "out.jsonl"), *flags)
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    assert export() == [plain, *({"prompt": "Why?", "completion": " So.", "label": label} for label in (False, True))]
    assert export("--category", "git") == [plain]


def test_llama_factorys_file(real_data, command):
    path = real_data / "preferences/shapes/llamafactory-kto.json"
    assert command("import", "kto", path, "--kind", "feedback")["added"] == 30
    expected = [(1 if row["label"] else -1, row["messages"][-1]["content"]) for row in json.loads(path.read_text())]
    assert list(Event.objects.order_by("pk").values_list("signal", "response")) == expected


def test_a_thumbs_down_meets_a_response_that_pleased(send, feedback):
    send([thumb("down", id="x", prompt="p", response="bad", model="m")])
    with pytest.raises(CommandError, match="no different response"):
        feedback("--queue", "x")
    send([thumb(id="y", prompt="p", response="fine", model="n"), thumb("down", prompt="p", response="worse")])
    assert [feedback("--queue", "x")["added"] for _ in range(2)] == [True, False]
    queued = Comparison.objects.get()
    assert (queued.response_a.text, queued.response_b.text, queued.response_b.model) == ("bad", "fine", "n")
    assert queued.wanted > queued.votes == 0
    with pytest.raises(CommandError, match="not a thumbs-down"):
        feedback("--queue", "y")
