import pytest
from django.core.management import CommandError

from routing.router.lines import read_file
from routing.router.score_tables import ScoreTable
from tiebreak.files.reading import Source
from tiebreak.files.shapes import Hints, Sample


@pytest.mark.parametrize(
    ("text", "scores", "costs"),
    [
        ("id,prompt,org/elm,fir\n0,Add 2,True,False\n", {"org/elm": 1, "fir": 0}, {}),
        ("question,elm,fir,elm|total_cost,elm_response\nAdd 2,0.5,1,0.02,4\n", {"elm": 0.5, "fir": 1}, {"elm": 0.02}),
        ("task,elm_score,fir_score\nAdd 2,80%,0\n", {"elm": 0.8, "fir": 0}, {}),
        ("prompt,model,score\nAdd 2,elm,TRUE\n", {"elm": 1}, {}),
    ],
)
def test_a_table_gives_each_model_its_score(project, command, tmp_path, text, scores, costs):
    (path := tmp_path / "scores.csv").write_text(text)
    [(_, line)] = read_file(Source.named(str(path)))
    assert (line.task, line.scores, line.costs) == ("Add 2", scores, costs)
    assert [command("import", "study", path, "--kind", "scores")["added"] for _ in range(2)] == [1, 0]


def test_scores_on_another_scale_are_refused(load):
    with pytest.raises(CommandError, match="from 0 to 1, or be true or false, and those in elm, fir do not"):
        load([{"prompt": "Add 2", "elm": 7, "fir": 9}], "--kind", "scores")


def test_the_models_can_be_chosen():
    record = {"prompt": "Add 2", "elm": True, "fir": False, "checked": True}
    [row] = ScoreTable(Sample([record]), Hints({"scores": "elm,fir"})).rows(record)
    assert row["scores"] == {"elm": 1, "fir": 0}
