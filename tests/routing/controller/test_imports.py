import json

import pytest
from django.core.management import CommandError

from routing.controller import training_data
from routing.controller.conversations.transcripts import samples_of
from routing.controller.engine.samples import NO_TOOL
from routing.controller.models import Conversation
from routing.controller.training_data import count_samples, data_revision, stored_samples
from tiebreak.errors import BadInput
from tiebreak.files.models import Import
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

KIND = ("--kind", "conversations")
CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "search", "arguments": "{bad"}}]}
ANSWER = {"role": "assistant", "content": "Done."}


def chat(ask="Find it", **more):
    return {
        "messages": [{"role": "user", "content": ask}, CALL, {"role": "tool", "content": "x"}, ANSWER],
        "tools": ["search"],
        **more,
    }


def attempt(feature, success, ts=None, project="p"):
    return {"feature_text": "Login", "feature_id": feature, "project_id": project, "success": success, "ts": ts}


def successes(project):
    return [one.labels["feature_success"] for one in stored_samples(project)]


ATTEMPTS = [attempt(1, "false", "2025-01-02"), attempt(1, True, "2025-01-01"), attempt(1, True, project="q")]


def test_a_conversation_is_stored_once_and_comes_back_whole(load, project, monkeypatch):
    monkeypatch.setattr(training_data, "PAGE_SIZE", 2)
    rows = [chat(str(number), image_paths=["a.png"], mood=[0, 1, 0, 1], target_stall=False) for number in range(5)]
    report = load(rows, *KIND, "--map", "image_paths=")
    assert [report[name] for name in ("added", "samples", "calls", "unused_images")] == [5, 10, 5, 5]
    assert "unused" in report["notes"][1]
    assert (Conversation.objects.count(), count_samples(project)) == (5, 10)
    assert list(stored_samples(project)) == [sample for row in rows for sample in samples_of(row)]
    assert not list(stored_samples(find_or_create_project("other")))


def test_copies_in_a_file_count_and_a_second_import_adds_nothing(load, project):
    assert load([chat(), chat()], *KIND)["added"] == 2
    revision, samples = data_revision(project), list(stored_samples(project))
    assert (len({one.key for one in samples}), len({one.group for one in samples})) == (4, 1)
    assert load([chat(), chat()], *KIND)["duplicates"] == 2
    assert data_revision(project) == revision
    load([chat("Other")], *KIND)
    assert data_revision(project) != revision


def test_an_unpublished_import_gives_no_samples(load, project):
    load([chat()], *KIND)
    Import.objects.update(published=None)
    assert not list(stored_samples(project))


def test_the_shape_is_decided_per_row_and_a_bad_row_names_its_line(load):
    pair = {"prompt": "Hi", "chosen": "Hello", "rejected": "No"}
    report = load(
        [chat(), {"query": "Hi", "answers": []}, {"messages": 3}, attempt(1, True), pair], *KIND, "--skip-bad"
    )
    assert (report["added"], report["samples"], report["rejected"][0]["line"]) == (3, 4, 3)
    assert "Shapes: openai 1, xlam 1, feature-outcome 1." in report["notes"]
    assert any("Left out preference pairs" in note for note in report["notes"])


def test_a_label_for_no_head_is_reported(load):
    assert (
        "No head has the name of target_stal, so it is unused (rows: 1)" in load([chat(target_stal=1)], *KIND)["notes"]
    )


def test_retries_collapse_to_the_latest_across_imports(load, project):
    assert load(ATTEMPTS, *KIND)["samples"] == 2
    assert successes(project) == [0, 1]
    load([attempt(1, False, project="q"), attempt(1, True, "2024-01-01")], *KIND)
    assert successes(project) == [0, 0]


def test_retries_can_be_kept_and_then_share_a_group(load, project):
    assert load(ATTEMPTS, *KIND, "--keep-retries")["samples"] == 3
    assert successes(project) == [0, 1, 1]
    assert len({one.group for one in stored_samples(project)}) == 2


def test_a_folder_of_saved_conversations_may_grow(command, project, tmp_path):
    rows = [chat(id=name, metadata={"model_source": "local"}) for name in "ab"]
    (tmp_path / "a.json").write_text(json.dumps(rows[0], indent=2))
    (tmp_path / "b.json").write_text(json.dumps(rows[1]))
    assert command("import", project.slug, tmp_path, *KIND)["samples"] == 4
    rows[0]["messages"] += [{"role": "user", "content": "More"}, ANSWER]
    (tmp_path / "a.json").write_text(json.dumps(rows[0], indent=2))
    assert command("import", project.slug, tmp_path, *KIND)["added"] == 1
    assert [one.source for one in stored_samples(project)] == ["local"] * 5


def test_max_rows_counts_over_all_files(command, project, jsonl):
    files = [jsonl([chat("a"), chat("b")]), jsonl([chat("c"), {"bad": 1}]), jsonl([chat("d")])]
    report = command("import", project.slug, *files, *KIND, "--max-rows", 3)
    assert (report["read"], Conversation.objects.count()) == (3, 3)
    with pytest.raises((BadInput, CommandError), match="1 or more"):
        command("import", project.slug, *files, *KIND, "--max-rows", 0)


def test_max_rows_holds_for_a_kind_that_reads_its_file_twice(load):
    rows = [{"signal": "up", "context": str(number)} for number in range(5)]
    report = load(rows, "--kind", "feedback", "--max-rows", 2)
    assert (report["read"], report["added"]) == (2, 2)


@pytest.mark.parametrize(
    ("name", "samples", "calls"),
    [
        ("sharegpt.json", 957, 211),
        ("typed-blocks.jsonl", 112, 68),
        ("xlam.json", 30, 33),
        ("openai.jsonl", 20, 20),
        ("glaive.jsonl", 14, 5),
    ],
)
def test_the_public_shapes(real_data, command, project, name, samples, calls):
    report = command("import", project.slug, real_data / "conversations/shapes" / name, *KIND)
    assert (report["samples"], report["calls"], len(list(stored_samples(project)))) == (samples, calls, samples)


def test_the_public_training_set(real_data, command, project):
    report = command("import", project.slug, real_data / "conversations/train.jsonl.gz", *KIND)
    stored = [(one.group, NO_TOOL in one.correct) for one in stored_samples(project)]
    assert report["samples"] == len(stored) == 6632
    assert len({group for group, _ in stored}) == 4013
    assert round(sum(plain for _, plain in stored) / 6632, 2) == 0.39


def test_the_api_takes_the_same_options(api, project):
    body = {"kind": "conversations", "rows": ATTEMPTS, "max_rows": 2, "keep_retries": True}
    response = api("curator").post(f"/api/v1/projects/{project.slug}/imports/", body, format="json")
    assert response.status_code < 300, response.text
    run(Job.objects.get().pk)
    assert successes(project) == [0, 1]
