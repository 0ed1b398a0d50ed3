import json

import pytest
from django.core.management import CommandError

from learning.feedback.keywords import Definition, Sorter
from learning.feedback.models import Event
from support.feedback import thumb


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
