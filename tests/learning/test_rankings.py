"""Stored rankings, vetoes and pictures in the reward model's examples, the outlook and an annotator's conduct."""

import base64
import io
from itertools import combinations

import pytest
from PIL import Image

from annotations.leasing import lease_next
from annotations.voting import Vote, cast_vote
from learning import jobs
from learning.ranking.models import Tally
from learning.reward.dataset import examples_of, load_dataset, request_votes
from learning.reward.serving import parse_query
from learning.selection.spending import outlook_of
from learning.trust import conduct
from support.crowd import new_annotator
from support.rows import row
from tiebreak.errors import BadInput
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure


def ranking_rows(size, **fields):
    pairs = combinations(range(size), 2)
    return [
        row(
            response_a=f"Text {a}",
            response_b=f"Text {b}",
            winner="a",
            ranking="r",
            model_a=f"m{a}",
            model_b=f"m{b}",
            **fields,
        )
        for a, b in pairs
    ]


def test_a_ranking_of_eight_weighs_as_nine_examples_and_a_third(project, load):
    load(ranking_rows(8))
    for examples in (load_dataset(project, silent).examples, examples_of(request_votes(ranking_rows(8)))):
        assert (len(examples), set(abs(examples.label - 0.5))) == (28, {0.5})
        assert (examples.weight.sum(), examples.share.sum()) == pytest.approx((28 / 3, 28 / 3))


def test_a_ranking_without_a_prompts_text_is_held_out_whole(project, load):
    load(ranking_rows(4, prompt=None, prompt_id="7"))
    examples = load_dataset(project, silent).examples
    assert (len(examples), len(set(examples.prompt))) == (6, 1)


def test_a_vetoed_response_is_never_learned_as_chosen(project, load):
    def winners():
        examples = load_dataset(project, silent).examples
        return sorted(
            examples.replies[a if label > 0.5 else b]
            for a, b, label in zip(examples.a, examples.b, examples.label, strict=True)
        )

    risky = {"response_a": "Risky", "winner": "a"}
    load([row(**risky, criteria={"safety": -3}), row(**risky, response_b="Other"), row(1, **risky)])
    assert len(winners()) == 3
    configure(project, {"criteria": [{"name": "safety", "question": "Which is safer?", "veto": True}]}, actor="test")
    assert winners() == [("Question 1?", "Risky")]


def with_picture(colour):
    Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    parts = [{"type": "text", "text": "What colour?"}, {"type": "image_url", "image_url": {"url": url}}]
    return {"prompt": [{"role": "user", "content": parts}], "response_a": "Red", "response_b": "Blue"}


def test_the_reward_model_neither_learns_nor_scores_what_it_cannot_see(project, load):
    load([with_picture("red") | {"winner": "a"}, with_picture("blue") | {"winner": "b"}, row(winner="a")])
    assert {prompt for prompt, _ in load_dataset(project, silent).examples.replies} == {"Question 0?"}
    with pytest.raises(BadInput, match="Images cannot be read here"):
        parse_query(with_picture("red"))
    with pytest.raises(BadInput, match="Images cannot be read here"):
        request_votes([with_picture("red") | {"winner": "a"}])


def test_the_outlook_and_conduct_count_rankings(project, load, command):
    configure(
        project,
        {"task": "rank", "rank_size": 4, "overlap": 2, "max_overlap": 2, "gold_rate": 0},
        actor="test",
    )
    load(
        [
            {"prompt": f"Question {n}?", "responses": [{"text": f"Text {k}", "model": f"m{k}"} for k in range(4)]}
            for n in range(12)
        ]
    )
    command("fit", "study")
    assert outlook_of(project).to_finish.votes == 24
    annotator = new_annotator(project)
    for _ in range(9):
        cast_vote(annotator, lease_next(annotator)[0], Vote(ranks=[1, 2, 3, 4]))
    outlook = outlook_of(project)
    # Nine tasks are too few for a pace or a trend, though they hold 54 votes.
    assert (outlook.spent.votes, outlook.to_finish.votes, outlook.votes_per_hour) == (9, 15, None)
    votes = conduct.latest_votes(annotator)
    assert (len(votes), sum(conduct.timing(votes)), conduct.trends(votes)) == (54, 9, [])
    command("fit", "study")
    annotator.refresh_from_db()
    assert (annotator.profile.votes, annotator.profile.verdict) == (9, "always_left")


def test_an_update_with_a_revised_ranking_gives_what_a_refit_does(project, load, command):
    def scores():
        return {model["name"]: model["score"] for model in Tally.objects.get().leaderboard["models"]}

    configure(
        project, {"task": "rank", "overlap": 9, "gold_rate": 0, "min_seconds": 0, "trust_model": False}, actor="test"
    )
    load([one for number in range(3) for one in ranking_rows(4, prompt=f"Question {number}?")])
    annotator = new_annotator(project)
    cast_vote(annotator, first := lease_next(annotator)[0], Vote(ranks=[1, 2, 3, 4]))
    command("fit", "study")
    cast_vote(annotator, first, Vote(ranks=[4, 3, 2, 1]))
    cast_vote(annotator, lease_next(annotator)[0], Vote(ranks=[1, 1, 2, 3]))
    before = scores()
    run_now(jobs.UPDATE, project, progress=silent)
    updated = scores()
    command("fit", "study")
    assert before != updated == pytest.approx(scores(), abs=1e-5)
