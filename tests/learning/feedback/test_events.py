from collections import Counter
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError
from django.utils import timezone

from annotations.models import Comparison
from learning.feedback import jobs
from learning.feedback.events import parse_event
from learning.feedback.models import Event
from support.feedback import thumb
from tiebreak.files.models import Import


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


def test_time_zones_and_the_future(send):
    times = ("2020-01-01T12:00:00+05:00", "2020-01-01T12:00:00", "2999-01-01T00:00:00Z")
    send([{"timestamp": time, "signal": "up"} for time in times])
    zoned, bare, future = Event.objects.order_by("pk").values_list("time", flat=True)
    assert (zoned, bare) == (datetime(2020, 1, 1, 7, tzinfo=UTC), datetime(2020, 1, 1, 12, tzinfo=UTC))
    assert 0 <= (timezone.now() - future).total_seconds() < 60


def test_a_bad_row_is_named_and_nothing_is_kept(send):
    with pytest.raises(CommandError, match=r"2.*intensity must be a number from 0 to 5"):
        send([thumb(), thumb(intensity=11)])
    with pytest.raises(CommandError, match="comparisons, not feedback"):
        send([{"prompt": "p", "chosen": "a", "rejected": "b"}])
    assert not Event.with_hidden.exists()


def test_events_are_idempotent_and_share_one_update(post, send, project):
    assert [post(thumb(id="a")).status_code for _ in range(2)] == [201, 200]
    assert post({"events": [thumb(id=name) for name in "abb"]}).json()["added"] == 1
    assert post([{"signal": "up"}] * 2).json()["added"] == 2
    assert send([thumb(id="b")])["duplicates"] == 1
    assert (Event.objects.count(), project.jobs.filter(kind=jobs.UPDATE).count()) == (4, 1)


@pytest.mark.parametrize("body", [{}, [], {"events": 3}, [thumb(), 5], [thumb(), {"timestamp": "x"}], [thumb()] * 1001])
def test_a_bad_batch_stores_nothing(post, body):
    assert post(body).status_code == 400
    assert not Event.objects.exists()


def test_an_event_is_not_lost_to_an_unfinished_import(post, send):
    send([thumb(id="a")])
    Import.objects.update(published=None)
    assert post(thumb(id="a")).status_code == 201
    send([thumb(id="b")])
    assert Event.objects.count() == 2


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
