import io
import json

import pytest
from django.core.management import CommandError, call_command

import learning
from learning.ranking import slices
from support.rows import row
from tiebreak.jobs.worker import run

ROUTE, PAGE = "/api/v1/projects/study/leaderboard/", "/admin/p/study/leaderboard/"
ODD = "[/red]<i>\x1b"
# Alpha leads overall, and loses on safety.
ROWS = [
    row(
        number,
        winner="ab"[(number % 3 == 0) != (number % 7 == voter)],
        category=["safety", "code", ODD][number % 3],
        annotator=f"voter-{'zyx'[voter]}",
        metadata={"lang": "de" if number < 6 else "en"},
        time=f"2024-03-{number + 1:02}",
        response_a="Word. " * (1 + number % 5),
    )
    for number in range(24)
    for voter in range(3)
]


def printed(*arguments):
    call_command(*map(str, arguments), stdout=(out := io.StringIO()))
    return out.getvalue()


def figures(board):
    return [board["votes"], *(one[key] for one in board["models"] for key in ("name", "score", "low", "high"))]


@pytest.fixture
def voted(load):
    load(ROWS)


@pytest.mark.parametrize("flags", [[], ["--plain"], ["--style-control"], ["--where", "metadata.lang=en"]])
def test_a_file_and_a_project_give_the_same_slices(voted, command, jsonl, flags):
    by = [f"--by={name}" for name in ("category", "annotator", "length", "turns", "metadata.lang")]
    stored, read = command("leaderboard", "study", *by, *flags), command("rank", jsonl(ROWS), *by, *flags)
    assert [(one["by"], one["value"]) for one in read["slices"]] == [
        (one["by"], one["value"]) for one in stored["slices"]
    ]
    assert len(read["slices"]) >= 9
    for ours, theirs in zip([stored, *stored["slices"]], [read, *read["slices"]], strict=True):
        assert figures(ours) == pytest.approx(figures(theirs), abs=1e-6)


def test_a_slice_is_the_board_of_its_filter_and_trust_is_fitted_once(voted, command, monkeypatch):
    fits, assess = [], slices.assess_project
    monkeypatch.setattr(slices, "assess_project", lambda *given: fits.append(1) or assess(*given))
    asked = ("leaderboard", "study", "--since=2024-03-04", "--versus", "model-alpha", "model-beta")
    board = command(*asked, "--by", "category", "--by", "category")
    assert (len(fits), len(board["slices"])) == (1, 3)
    safety = board["slices"][-1]
    assert (board["models"][0]["name"], safety["models"][0]["name"]) == ("model-alpha", "model-beta")
    for flag in ("--where=category=safety", "--category=safety"):
        assert command(*asked, flag) | {"by": "category", "value": "safety"} == safety | {"stale": False}


def turn_of(question, turn, texts):
    said = {"model_a": "x", "model_b": "y", "winner": "ab"[question >= 26], "prompt_id": question, "turn": turn}
    more = [{"role": "assistant", "content": "An answer."}, {"role": "user", "content": "Go on."}]
    chat = [{"role": "user", "content": f"Question {question}?"}, *more * (turn - 1)]
    return said | ({"prompt": chat, "response_a": "One.", "response_b": "Two."} if texts else {})


@pytest.mark.parametrize("texts", [True, False])
@pytest.mark.parametrize("flags", [(), ("--plain",), ("--where", "category=chat")])
def test_the_turns_of_a_question_are_one_cluster(load, command, jsonl, texts, flags):
    rows = [turn_of(question, turn, texts) | {"category": "chat"} for question in range(40) for turn in (1, 2, 3)]
    by_question = [
        {"model_a": "x", "model_b": "y", "winner": one["winner"], "prompt_id": one["prompt_id"]} for one in rows
    ]
    by_question = [one | {"id": f"vote-{number}"} for number, one in enumerate(by_question)]
    plain = "--plain" in flags
    expected = learning.rank(by_question, plain=plain)["models"][0]
    load(rows)
    command("fit", "study")
    for board in (command("leaderboard", "study", *flags), learning.rank(jsonl(rows), plain=plain)):
        assert (board["votes"], "(40 prompts)" in board["method"]) == (120, True)
        leader = board["models"][0]
        assert (leader["low"], leader["high"]) == pytest.approx((expected["low"], expected["high"]), abs=1e-3)


def test_ids_with_a_slash_that_are_no_turns_stay_apart(load, command, jsonl):
    rows = [turn_of(question, 1, True) | {"prompt_id": f"tasks/{question}", "turn": None} for question in range(40)]
    load(rows)
    for board in (command("leaderboard", "study"), learning.rank(jsonl(rows))):
        assert "(40 prompts)" in board["method"]


def test_filters_that_no_vote_passes_together_say_so(voted, command, jsonl):
    where = ("--where=metadata.lang=de", "--by=length")
    assert command("leaderboard", "study", *where, "--since=2024-03-10")["slices"] == []
    board = command("leaderboard", "study", "--category=code", "--where=category=safety")
    assert (board["models"], board["note"]) == ([], "No vote passes all the filters.")
    rows = [row(0, winner="a", category="x", annotator="p"), row(1, winner="a", category="y", annotator="q")]
    assert learning.rank(rows, where={"category": "x", "annotator": "q"})["note"] == board["note"]


@pytest.mark.parametrize(
    ("flag", "cause"), [("--where=category=saftey", "mean 'safety'"), ("--by=lang", "metadata.lang")]
)
def test_an_unknown_name_is_an_error_everywhere(voted, command, jsonl, api, signed_in, flag, cause):
    for arguments in (
        ("leaderboard", "study"),
        ("rank", jsonl(ROWS)),
        ("export", "study", "--format=dpo", "--dry-run"),
    ):
        with pytest.raises(CommandError, match=cause):
            command(*arguments, flag)
    name, _, value = flag[2:].partition("=")
    assert cause in api("viewer").get(ROUTE, {name: value}).json()[name][0]
    assert "The leaderboard below is for all votes." in signed_in("curator").get(PAGE, {name: value}).text


def test_the_text_shows_each_slice_as_text_and_points_to_compare(voted, jsonl):
    text = printed("leaderboard", "study", "--by=category", "--versus", "model-alpha", "model-beta")
    assert text.endswith("tiebreak compare study model-alpha model-beta\n")
    for shown in (text, printed("rank", jsonl(ROWS), "--by=category")):
        header, _, alpha, _, votes = filter(None, shown.partition("By category.")[2].splitlines()[1:7])
        assert header.split() == ["Model", "[/red]<i>\ufffd", "code", "safety"]
        assert (alpha.split()[1::3], votes.split()) == (["#1", "#1", "#2"], ["Votes", "24", "24", "24"])


def test_the_report_names_no_annotator_unasked(jsonl, tmp_path):
    flags = ("--by=annotator", "--by=category", "--where=annotator=voter-x", "--where=annotator=voter-y")
    printed("rank", jsonl(ROWS), *flags, "--html", page := tmp_path / "report.html")
    html = page.read_text()
    assert ("voter-" in html, "<i>" in html, "&lt;i&gt;" in html) == (False, False, True)
    assert "By annotator" in html
    assert "where annotator is Annotator " in html
    printed("rank", jsonl(ROWS), *flags, "--html", page, "--name-annotators")
    assert "annotator is voter-x or voter-y" in page.read_text()


def test_the_function_takes_filters_in_several_forms():
    columns = {"model_a": ["x"] * 3, "model_b": ["y"] * 3, "winner": list("aab"), "category": list("pqr")}
    for where in (["category=p", "category=q"], {"category": ["p", "q"]}):
        assert [one["value"] for one in learning.rank(**columns, where=where, by="category")["slices"]] == ["p", "q"]
    assert learning.rank(columns, where="category=r")["models"][0]["name"] == "y"
    assert "slices" not in learning.rank(columns)
    with pytest.raises(ValueError, match="FIELD=VALUE"):
        learning.rank(columns, where={"category": []})


def test_the_api_gives_what_the_command_does_but_no_name_to_a_service(voted, command, api):
    query, service = {"where": ["category=code", "category=safety"], "by": ["category", "length"]}, api("service")
    flags = [f"--{name}={value}" for name, values in query.items() for value in values]
    assert service.get(ROUTE, query).json() == command("leaderboard", "study", *flags)
    naming = ("by=annotator", "where=annotator=x", "by=metadata.rater")
    assert [service.get(f"{ROUTE}?{one}").status_code for one in naming] == [403] * 3
    assert [service.get(f"{ROUTE}?{one}").status_code for one in ("where=", "by=", "where=category")] == [400] * 3


def test_a_large_project_answers_by_a_job_that_no_service_can_read(voted, api, signed_in, monkeypatch):
    monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", 1)
    monkeypatch.setattr("annotations.admin.slices.SAMPLE", 4)
    viewer = api("viewer")
    for by, status in (("annotator", 200), ("nothing", 400)):
        answer = viewer.get(ROUTE, {"by": by})
        assert answer.status_code == 202
        run(answer.json()["id"])
        assert viewer.get(ROUTE, {"by": by}).status_code == status
    assert "voter-" not in json.dumps(api("service").get("/api/v1/projects/study/jobs/").json())
    page = signed_in("curator").get(PAGE, {"where": "metadata.lang=de"}).text
    for part in ("Working out this leaderboard", 'value="metadata.lang=en"', "Or type one"):
        assert part in page


def test_the_page_keeps_users_text_as_text(voted, signed_in):
    page = signed_in("curator").get(PAGE, {"where": f"category={ODD}", "by": ["category", ""]}).text
    assert ("[/red]<i>" in page, "By <bdi>category" in page, 'role="alert"' in page) == (False, True, False)
