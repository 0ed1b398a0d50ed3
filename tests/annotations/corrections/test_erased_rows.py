"""What imports do with a text after it has been erased, and which texts and prompts an erasure finds."""

import json

import pytest
from django.core.management import CommandError

from annotations.models import Annotator, Comparison, Gold, Judgment, Prompt, Response
from learning.feedback.models import Event
from learning.ranking.models import Fit
from routing.controller.models import Conversation
from routing.router.models import StoredLine
from support.agent import chat
from support.results import exported, tables_holding
from support.rows import row
from tiebreak.files.erased_texts import Erasures
from tiebreak.files.models import Erasure

ADDRESS = "zed@example.com"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"Greet {ADDRESS}"}]


@pytest.fixture
def erase(command):
    return lambda *flags, text=ADDRESS: command("erase", "study", "--containing", text, "--yes", *flags)


@pytest.fixture
def retract_all(command):
    def retract():
        for one in command("imports", "study")["imports"]:
            if not one["retracted"]:
                command("retract", "study", one["batch"])

    return retract


@pytest.mark.parametrize("field", ["category", "prompt_id", "reason", "id", "metadata", "annotator"])
def test_a_text_in_a_remark_keeps_no_vote_out_and_does_not_come_back(load, erase, retract_all, field):
    marked = [row(n, winner="a", annotator="ann") | {field: f"{ADDRESS} {n}"} for n in range(3)]
    load(marked)
    erase()
    assert load([row(n, winner="a", annotator="bob") for n in range(3)])["added"] == 3
    assert load(marked)["duplicates"] == 3
    retract_all()
    assert (load(marked)["added"], tables_holding(ADDRESS)) == (3, [])


def test_gold_comes_back_without_the_text_in_its_explanation(load, erase, retract_all):
    load(gold := [row(winner="a", reason=f"Ask {ADDRESS}")], "--kind", "gold")
    erase()
    retract_all()
    load(gold, "--kind", "gold")
    assert Gold.objects.get().explanation == "Ask [erased]"


def test_an_annotator_has_one_pseudonym_whenever_their_name_comes(load, command, erase):
    votes = [row(n, winner="a", annotator=ADDRESS) for n in range(3)]
    command("retract", "study", batch := load(votes[:2])["batch"])
    erase()
    load(votes[1:])
    command("retract", "study", batch, "--undo")
    assert (Annotator.objects.get().judgments.count(), tables_holding(ADDRESS)) == (3, [])


def test_a_rename_does_not_let_the_text_back_in(load, command, erase, retract_all):
    load(rows := [row(metadata={"who": ADDRESS})])
    erase()
    command("rename", "study", "model-alpha", "gamma")
    retract_all()
    load(rows)
    assert json.loads(Comparison.objects.get().metadata) == {"who": "[erased]"}


@pytest.mark.parametrize("order", [("--containing", ADDRESS), ("--prompt", "p1")])
@pytest.mark.parametrize("flags", [(), ("--replace", "someone")])
def test_an_earlier_training_set_does_not_bring_a_chat_back(load, command, tmp_path, order, flags):
    load([row(prompt=CHAT, prompt_id="p1", winner="a", annotator="ann")])
    pairs = exported(command, tmp_path, "dpo")
    command("erase", "study", *order, *flags, "--yes")
    assert (len(pairs), load(pairs)["added"], tables_holding(ADDRESS)) == (1, 0, [])


@pytest.mark.parametrize("annotator", ["ann", None])
def test_a_row_that_comes_again_gets_each_replacement_in_turn(load, erase, retract_all, annotator):
    load(rows := [row(prompt=f"Greet {ADDRESS}", winner="a", annotator=annotator)])
    erase("--replace", "Zed Smith")
    erase("--replace", "S.", text="smith")
    assert load(rows)["duplicates"] == 1
    retract_all()
    assert (load(rows)["added"], Prompt.objects.get().text) == (1, "Greet Zed S.")


def test_a_text_that_a_curator_writes_back_is_no_longer_taken_out(load, erase):
    load([row(prompt="Bake a cake")])
    erase("--replace", "pie", text="cake")
    erase("--replace", "cake", text="bake a pie")
    load([row(prompt="Eat a cake")])
    assert list(Prompt.objects.order_by("pk").values_list("text", flat=True)) == ["cake", "Eat a cake"]


@pytest.mark.parametrize(
    ("kind", "model", "record"),
    [
        ("feedback", Event, {"signal": "up", "prompt": f"Mail {ADDRESS}", "response": "No"}),
        ("scores", StoredLine, {"task": f"Mail {ADDRESS}", "scores": {"m": 1}}),
        ("conversations", Conversation, chat(f"Mail {ADDRESS}", "find_trains")),
    ],
)
@pytest.mark.parametrize(("flags", "rows"), [((), 0), (("--replace", "someone"), 1)])
def test_every_kind_of_import_repeats_the_erasure(load, erase, retract_all, kind, model, record, flags, rows):
    load([record], "--kind", kind)
    erase(*flags)
    retract_all()
    assert [load([record], "--kind", kind)["added"] for _ in range(2)] == [rows, 0]
    assert (model.objects.count(), tables_holding(ADDRESS)) == (rows, [])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("José Núñez", "To JOSE\u0301\n NU\u0301N\u0303EZ."),
        ('Jo "é"', json.dumps({"arguments": json.dumps({"to": 'Jo "é"'})})),
        ("ΟΔΟΣ", "οδοσήμανση"),
        ("İzmir", "in izmir"),
        ("abc", "xABC"),
    ],
)
def test_a_remembered_text_is_found_however_it_is_written(project, text, value):
    Erasures(project).remember(text, None, Erasure.Scope.TEXT)
    [(_, needle)] = Erasures(project).found_in(lambda: [value])
    assert needle.pattern.search(value) or needle.replace(json.loads(value)) != json.loads(value)
    assert list(Erasures(project).found_in(lambda: [text[:-1]])) == []


@pytest.mark.parametrize(
    ("text", "theirs"),
    [("483920", {"pin": 483920}), ("5550199", [5550199.0]), ("jane_roe", {"jane_roe": 1, "type": "jane_roe"})],
)
def test_the_keys_and_numbers_of_users_own_json_are_searched(load, erase, text, theirs):
    call = {"content": "", "tool_calls": [{"function": {"name": "send", "arguments": {"to": theirs}}}]}
    load([row(1, winner="a", metadata=theirs), row(2, response_a=call)])
    report = erase("--replace", "X", text=text)
    assert (report["votes"], report["responses"], tables_holding(text)) == (1, 1, [])


def test_a_models_old_name_is_erased_and_still_matches(load, command, erase):
    load(rows := [row(1, model_a="ft:acme-secret", winner="a", annotator="ann"), row(2, model_a="ft:acme-secret")])
    assert "Only names" in command("erase", "study", "--containing", "acme-secret")["summary"][0]
    command("fit", "study")
    command("rename", "study", "ft:acme-secret", "ft1")
    erase(text="acme-secret")
    assert (load(rows)["added"], tables_holding("acme-secret")) == (0, [])
    assert set(Response.objects.values_list("model", flat=True)) == {"ft1", "model-beta"}


def test_a_model_in_use_keeps_its_name_and_its_history(load, command, erase):
    load([row(1, winner="a", response_a="I am model-alpha")])
    command("fit", "study")
    erase("--replace", "a model", text="model-alpha")
    load([row(2)])
    assert "model-alpha" in Fit.objects.earliest("pk").ratings
    assert Response.objects.filter(model="model-alpha").count() == 2


def test_a_text_that_the_usual_mark_holds_gets_another(load, erase):
    load([row(winner="a", reason="A new era")])
    erase(text="era")
    assert Judgment.objects.get().reason == "A new ***"


@pytest.mark.parametrize("field", ["id", "prompt_id"])
def test_a_bare_number_is_refused_where_it_may_be_an_id_from_a_file(load, command, field):
    load([row(winner="a", **{field: 10**9})])
    number = Prompt.objects.get().pk
    with pytest.raises(CommandError, match=rf"To erase #{number}, 'Question 0\?', give '#{number}'"):
        command("erase", "study", "--prompt", number, "--yes")
    assert command("erase", "study", "--prompt", f"#{number}")["summary"][0].endswith(f"#{number}, 'Question 0?'.")


def test_a_bare_number_is_the_prompts_own_where_no_file_has_such_ids(load, command):
    load([row(1, prompt_id="p1"), row(2)])
    command("erase", "study", "--prompt", Prompt.objects.get(external_id="p1").pk, "--yes")
    assert Prompt.objects.get().text == "Question 2?"


def test_a_prompt_of_a_retracted_import_is_found_by_its_id(load, command, retract_all):
    load(rows := [row(prompt="A secret", prompt_id="t-1", winner="a"), row(prompt="A secret, too")])
    retract_all()
    command("erase", "study", "--prompt", "t-1", "--yes")
    assert (load(rows)["erased"], Prompt.objects.get().text, tables_holding('"a secret"')) == (1, "A secret, too", [])
