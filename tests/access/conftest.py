import json
from datetime import timedelta
from unittest.mock import Mock

import httpx2
import pytest
from django.utils import timezone

from access import tables
from access.marks import lines
from access.world import build_other, build_study
from support.stand_in import completion, responses_in
from tiebreak import http
from tiebreak.projects.models import Token
from tiebreak.webhooks import jobs


async def contrary_judge(transport, request):
    """Takes the place of every endpoint's server. It prefers the response that says "Sorry"."""
    first, *_ = responses_in(json.loads(await request.aread())) or [""]
    said = completion(f'{lines("vtr")} {{"winner": "{"A" if "Sorry" in first else "B"}"}}')
    return httpx2.Response(200, json=said.body)


@pytest.fixture
def offline(monkeypatch):
    """No webhook or endpoint looks a name up or sends anything. The address is only judged, never called."""
    monkeypatch.setattr(http, "resolve", lambda host: ["93.184.215.14"])
    sender = Mock(side_effect=AssertionError("Nothing may be sent."))
    monkeypatch.setattr(jobs, "post", sender)
    monkeypatch.setattr(http, "_send", sender)
    monkeypatch.setattr("tiebreak.endpoints.transport.Transport.handle_async_request", contrary_judge)
    yield
    sender.assert_not_called()


@pytest.fixture(scope="session")
def built():
    return []


@pytest.fixture
def world(db, built, offline, vector_size, settings, tmp_path_factory):
    """Built by the first test that needs it. The others get its rows, and its files in a folder of their own."""
    settings.MEDIA_ROOT = tmp_path_factory.getbasetemp() / "files-of-the-world"
    vector_size(256)
    if built:
        tables.write(built[0].rows)
    else:
        made, theirs = build_other(), tables.read()
        build_study(made)
        # A token's first use in a while is a write, which would pass for a change.
        Token.objects.update(last_used=timezone.now() + timedelta(days=1))
        made.rows = tables.read()
        made.study_rows = tables.added(theirs, made.rows)
        built.append(made)
    settings.METRICS_TOKEN = built[0].tokens["scraper"] = "the token of the metrics scraper"
    return built[0]
