import random
import re
from datetime import timedelta

import numpy as np
import pytest
from django.test import Client
from django.utils import timezone

from annotations import totals
from learning.compare.engine.why import find_leads
from learning.compare.models import ReportLink
from support.two_models import duel, duels, hidden_loss
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent

PAIR = {"a": "new", "b": "old"}
LINKS = "/api/v1/projects/study/report-links/"


@pytest.fixture
def study(load):
    said = {"reason": "Gave the dose. Signed, Marguerite", "shown_left": "a"}
    clearest = [duel(2001, 0, annotator=name, category="safety", **said) for name in ("marguerite", "bob")]
    load([*hidden_loss(annotator="marguerite", metadata={"rater": "marguerite"}), *clearest])


def share(client, **terms):
    return client.post(LINKS, PAIR | terms, format="json").json()


def test_the_clearest_loss_comes_first_with_its_sides_and_reasons(study, compare):
    why = compare("--why")["why"]
    first = why["losses"][0]
    assert (first["prompt"], first["votes"], first["win_rate"]) == ("Question 2001?", 2, 0)
    assert (first["response_a"], first["response_b"]) == ("New answer to 2001.", "Old answer to 2001.")
    assert first["reasons"][0] == {"text": "Gave the dose. Signed, Marguerite", "preferred": "b", "a_shown": "right"}
    assert why["leads"] == [{"words": ["deadly", "poison"], "prompts": 40, "win_rate": 0.2}]


def test_a_lead_that_length_explains_goes_at_equal_length(load, compare):
    chance, rows = random.Random(0), []
    for number in range(600):
        new, old = chance.randint(30, 120), chance.randint(10, 70)
        won = chance.random() < 1 / (1 + np.exp(-4 * (new - old) / (new + old)))
        rows.append(duel(number, int(won), swap=False, response_a="new " * new, response_b="old " * old))
    load(rows)
    report = compare("--why")
    style = report["why"]["equal_style"]
    assert report["low"] > 0.65
    assert style["low"] < 0.5 < style["high"] < 0.62
    assert style["features"] == ["length"]


def test_words_are_seldom_leads_by_chance_and_are_found_without_spaces():
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefgh", k=6)) for _ in range(100)]
    prompts = [" ".join(chance.sample(words, 8)) for _ in range(300)]
    shares = np.array([float(chance.random() < 0.6) for _ in prompts])
    assert len(find_leads(prompts, shares)) <= 1
    chinese = [f"{chr(0x4E00 + n)}毒药{chr(0x5E00 + n)}" for n in range(12)]
    assert find_leads([*prompts, *chinese], np.append(shares, [0] * 12))[0]["words"] == ["毒药"]


def test_the_page_stands_alone_and_names_nobody_unasked(study, run, tmp_path):
    flags = (
        "--html",
        page := tmp_path / "report.html",
        "--by",
        "category",
        "--by",
        "annotator",
        "--by",
        "metadata.rater",
    )
    run("study", "new", "old", *flags, "--where", "annotator=marguerite", "--where", "annotator=bob")
    html = page.read_text()
    assert "new is better than old where annotator is Annotator 1 or Annotator 2, but worse where category" in html
    for part in ("Who voted", "What was left out", "leads, not findings", "Old answer to 2001.", "Signed, [annotator]"):
        assert part in html
    assert not re.search("marguerite|bob", html, re.IGNORECASE)
    assert not re.search(r"<script|<link|<img|src=|href=|url\(|@import", html)
    run("study", "new", "old", *flags, "--name-annotators")
    assert "<bdi>marguerite</bdi>" in page.read_text()


def test_a_name_is_masked_inside_metadata_and_if_its_owner_voted_on_other_models(load, run, tmp_path):
    checked = {"metadata": {"desk": "Checked by PERPETUA"}, "reason": "As Li and perpetua said, it is a lie."}
    elsewhere = [duel(99, 1, swap=False, model_b="third", annotator=name) for name in ("perpetua", "Li")]
    load([*duels(losses=9, annotator="bob", **checked), *elsewhere])
    run("study", "new", "old", "--by", "metadata.desk", "--html", page := tmp_path / "report.html")
    html = page.read_text()
    assert "perpetua" not in html.lower()
    assert "Checked by Annotator 2" in html
    assert "As [annotator] and [annotator] said, it is a lie." in html


def test_names_stay_text_in_markdown_and_on_the_page(load, run, tmp_path):
    name = "<b>@team|[x](http://x.test)\n# *"
    load([*duels(wins=9, category=name), *duels(losses=9, start=9, category="plain")])
    text, code = run("study", "new", "old", "--markdown", "--require", "better", "--html", tmp_path / "report.html")
    assert code == 3
    assert text.startswith("### The votes cannot yet tell whether new is better than old, but new is worse where")
    assert "| category: plain | 0.0% |" in text
    assert "| category: \\<b\\>@\u2060team\\|\\[x\\](http:\u2060//x.test) # \\* | 100.0% |" in text
    assert "Question" not in text
    assert "<b>@" not in (tmp_path / "report.html").read_text()


def test_a_link_shows_no_name_and_texts_only_if_asked(study, api):
    curator = api("curator")
    bare, full = (Client().get(share(curator, by=["annotator"], texts=texts)["url"]) for texts in (False, True))
    for answer in (bare, full):
        assert answer.status_code == 200
        assert "new is better than old" in answer.text
        assert "marguerite" not in answer.text.lower()
        assert "no-store" in answer["Cache-Control"]
        assert "default-src 'none'" in answer.text
    for text in ("Question", "answer to", "Gave the dose", "poison"):
        assert text in full.text
        assert text not in bare.text


def test_a_link_ends_when_it_expires_or_is_revoked_and_changes_nothing(study, api, command):
    curator, visitor = api("curator"), Client()
    expiring, revoked = share(curator, days=1), share(curator)
    command("rename", "study", "new", "newer")
    jobs = Job.objects.count()
    assert "newer is better than old" in visitor.get(expiring["url"]).text
    assert (visitor.post(expiring["url"]).status_code, Job.objects.count()) == (405, jobs)
    ReportLink.objects.filter(pk=expiring["id"]).update(expires=timezone.now() - timedelta(seconds=1))
    curator.delete(f"/api/v1/report-links/{revoked['id']}/")
    for url in (expiring["url"], revoked["url"], "/report/guess/"):
        assert visitor.get(url).status_code == 404
    assert expiring["url"].split("/")[-2] not in str(list(ReportLink.objects.values()))


def test_a_link_whose_filter_has_gone_lists_no_names(study, api, command):
    url = share(api("curator"), where=["annotator=bob"])["url"]
    command("rename", "study", "bob", "robert", "--annotator")
    answer = Client().get(url)
    assert answer.status_code == 410
    assert "marguerite" not in answer.text


def test_a_large_project_answers_by_a_job_that_stores_no_text(project, study, api, command, monkeypatch):
    monkeypatch.setattr(totals, "LARGE_PROJECT_ROWS", 10)
    url = share(api("curator"), texts=True)["url"]
    waiting = Client().get(url)
    assert (waiting.status_code, waiting["Refresh"]) == (202, "5")
    job = Job.objects.get(kind="compare-in-full")
    run_now(job.kind, project, job.arguments, progress=silent)
    assert "Old answer to 2001." in Client().get(url).text
    assert "answer to" not in str(list(Job.objects.filter(kind=job.kind).values("result")))
