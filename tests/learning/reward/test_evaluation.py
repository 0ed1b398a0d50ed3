import pytest
from django.core.management import CommandError

from tiebreak.jobs.worker import run

from .study import BAD, GOOD, REWARD, is_held_out, vote


def test_it_learns_and_reports_beside_the_length_baseline(trained, reward, jsonl):
    assert (trained["decision"], trained["version"]) == ("swap", 1)
    assert "Better than guessing" in trained["reason"]
    held = reward("evaluate")
    assert held["prompts"] == sum(map(is_held_out, range(60)))
    assert held["log_loss"] == pytest.approx(trained["metrics"]["log_loss"], abs=1e-5)
    fresh = reward("evaluate", "--in", jsonl([vote(number) for number in range(100, 110)]))
    assert (fresh["accuracy"], fresh["longer_wins"], fresh["decisive"]) == (1, 0, 10)


def test_evaluate_reads_the_shapes_that_import_does(trained, reward, jsonl, tmp_path, api):
    (table := tmp_path / "votes.csv").write_text(f'Prompt,Response A,Response B,Winner\nUnseen?,"{BAD}","{GOOD}",B\n')
    dpo = {"prompt": "Unseen?", "chosen": GOOD, "rejected": BAD}
    turns = {name: {"from": "gpt", "value": dpo[name]} for name in ("chosen", "rejected")}
    factory = {"conversations": [{"from": "human", "value": "Unseen?"}], **turns}
    for path in (table, jsonl([dpo]), jsonl([factory])):
        assert reward("evaluate", "--in", path)["accuracy"] == 1
    coded = jsonl([{"instruction": "Unseen?", "output_1": BAD, "output_2": GOOD, "preference": 2}])
    with pytest.raises(CommandError, match="codes for the sides"):
        reward("evaluate", "--in", coded)
    assert reward("evaluate", "--in", coded, "--map", "winner=preference", "--winners", "1=a,2=b")["accuracy"] == 1
    assert api("curator").post(REWARD + "evaluate/", {"rows": [dpo]}, format="json").status_code == 202


@pytest.mark.parametrize("large", [False, True])
def test_the_page_measures_it_on_todays_held_out_votes(trained, load, project, signed_in, monkeypatch, large):
    web, before = signed_in("curator"), trained["metrics"]["decisive"]
    assert f"On {before} comparisons" in web.get("/admin/p/study/reward/").text
    load([vote(number, right=False) for number in range(60, 120)])
    if large:
        monkeypatch.setattr("learning.reward.evaluation.INLINE_VOTES", 100)
        assert "Held-out accuracy" not in web.get("/admin/p/study/reward/").text
        run(project.jobs.get(kind="measure_reward").pk)
    page, today = web.get("/admin/p/study/reward/").text, sum(map(is_held_out, range(120)))
    assert f"<b>{before / today:.1%}</b><small>On {today} comparisons" in page
