"""Pictures in conversations, from import to prediction and erasure."""

import io
import json
import random
import sys
import zipfile

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from PIL import Image, ImageDraw

from annotations.changes import refit_if_stale
from learning.encoder import images
from learning.encoder.encoders import normalise
from learning.encoder.models import PictureVector
from routing.controller import replay, training
from routing.controller.engine.dataset import GATE, part_of
from routing.controller.engine.pictures import pictures_read
from routing.controller.models import Conversation
from routing.controller.serving import UNREAD
from routing.controller.training_data import count_samples, stored_samples
from routing.router.batches import BatchList
from routing.router.vote_scores import vote_examples
from support.agent import API
from tiebreak.images.models import StoredPicture
from tiebreak.images.picture import data_url
from tiebreak.jobs.worker import run
from tiebreak.progress import silent

KIND = ("--kind", "conversations")
PAGE = "/admin/p/study/controller/"
TOOLS = ["order_part", "open_ticket"]
REAL_LOADER = images.load_image_encoder.__wrapped__


def picture(number):
    """A disc for an even number and a triangle for an odd one, in a random place, size and colour."""
    draw = random.Random(number)
    image = Image.new("RGB", (64, 64), tuple(draw.randint(160, 255) for _ in range(3)))
    circle, colour = (draw.randint(24, 40), draw.randint(24, 40), draw.randint(14, 23)), draw.randbytes(3)
    ImageDraw.Draw(image).regular_polygon(circle, 3 if number % 2 else 40, number, tuple(one // 2 for one in colour))
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def row(number, path="", text="Deal with this."):
    given = path or data_url(picture(number))
    return {"query": text, "tools": TOOLS, "target_tool": TOOLS[number % 2], "image_paths": [given]}


@pytest.fixture
def encoded(monkeypatch):
    """Puts a quick encoder in DINOv2's place, which knows a triangle by its area. Lists what it is given."""
    seen = []

    class Areas:
        size = 4

        def encode(self, pictures):
            seen.extend(pictures)
            boxes = [Image.open(io.BytesIO(one)).convert("L").point(lambda level: level < 140) for one in pictures]
            filled = [np.mean(one.crop(one.getbbox())) > 0.65 for one in boxes]
            return normalise(np.array([[one, one, 1 - one, 1 - one] for one in filled], float))

    monkeypatch.setattr(images, "load_image_encoder", lambda pinned: Areas())
    return seen


@pytest.fixture
def batch(load):
    return load([row(number, text=f"Deal with case {number:03}.") for number in range(90)], *KIND)["batch"]


@pytest.fixture
def seeing(encoded, batch, controller):
    result = controller("train")
    assert result["swapped"], result["reason"]
    return result


def test_the_real_encoder_tells_new_pictures_apart(image_encoder, project, load, controller, jsonl):
    # Few pictures keep it quick, and the gate needs five that are held out.
    gate = [name for name in map(str, range(200)) if part_of(name) == GATE]
    rows = [row(number) | {"group": gate[number] if number < 8 else "training"} for number in range(24)]
    assert load(rows, *KIND)["images"] == 24
    result = controller("train", "--epochs", 8)
    assert (result["swapped"], result["metrics"]["pictures"]) == (True, {"learned": 16, "withheld_from": 0})
    assert project.versions.get().settings["image_encoder"] == str(image_encoder)
    fresh = jsonl([row(number) for number in range(100, 108)])
    assert controller("evaluate", "--in", fresh)["accuracy"] == 1
    assert controller("evaluate", "--in", fresh, "--ignore-pictures")["accuracy"] == 0.5


def test_a_path_a_zip_and_a_data_url_give_the_same_samples(project, load, command, tmp_path):
    rows = [row(number, f"{number}.png") for number in (0, 2)]
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("log.jsonl", "\n".join(map(json.dumps, rows)))
        for number in 0, 2:
            (tmp_path / f"{number}.png").write_bytes(picture(number))
            archive.writestr(f"{number}.png", picture(number))
    report = load(rows, *KIND)
    assert [report[name] for name in ("added", "images", "unused_images")] == [2, 2, 0]
    assert command("import", "study", tmp_path / "log.zip", *KIND)["added"] == 0
    assert load([row(0), row(2)], *KIND)["added"] == 0
    keys = [key for sample in stored_samples(project) for key in pictures_read(sample)]
    assert sorted(keys) == sorted(StoredPicture.objects.values_list("key", flat=True))


@pytest.mark.parametrize("path", ["missing.png", "broken.png", "../outside.png", "https://example.org/a.png"])
def test_a_picture_that_cannot_be_read_is_named_on_its_line(load, tmp_path, path):
    (tmp_path / "broken.png").write_bytes(picture(1)[:80])
    (tmp_path.parent / "outside.png").write_bytes(picture(1))
    rows = [row(0), row(1, path)]
    with pytest.raises(CommandError, match=f"line 2: .*'{path}'.*--map image_paths="):
        load(rows, *KIND)
    report = load(rows, *KIND, "--map", "image_paths=")
    assert (report["added"], report["unused_images"], StoredPicture.objects.count()) == (2, 2, 0)


@pytest.mark.parametrize("listed_first", [True, False])
def test_a_log_imported_with_and_without_its_pictures_counts_once(project, load, command, listed_first):
    feature = {"feature_text": "Login", "success": True, "image_paths": [data_url(picture(4))]}
    rows, ways = [row(0), row(0), row(2), feature], [(), ("--map", "image_paths=")]
    batches = {way: load(rows, *KIND, *way)["batch"] for way in (ways[::-1] if listed_first else ways)}
    assert [len(pictures_read(one)) for one in stored_samples(project)] == [1] * 4
    assert count_samples(project) == 4
    command("retract", "study", batches[()])
    assert [len(pictures_read(one)) for one in stored_samples(project)] == [0] * 4


def test_the_command_the_api_and_the_admin_predict_from_a_picture(seeing, controller, api, signed_in, jsonl, tmp_path):
    (tmp_path / "new.png").write_bytes(picture(501))
    by_command = controller("predict", "--in", jsonl([row(500), row(501, "new.png")]))
    assert [one["tool"] for one in by_command["predictions"]] == TOOLS
    service, web = api("service"), signed_in("curator")
    assert service.post(API + "predict/", {"rows": [row(500), row(501)]}, format="json").json() == by_command
    for number in 500, 501:
        form = {
            "chat": "Deal with this.",
            "tools": " ".join(TOOLS),
            "picture": SimpleUploadedFile("a.png", picture(number)),
        }
        assert web.post(PAGE, form).context["choices"][0][0] == TOOLS[number % 2]
    assert web.post(PAGE, form | {"picture": SimpleUploadedFile("a.png", b"text")}).context["form"].errors
    assert (StoredPicture.objects.count(), PictureVector.objects.count()) == (90, 90)
    many = {"rows": [row(at) | {"image_paths": [data_url(picture(at + 40 * n)) for n in (0, 1)]} for at in range(33)]}
    assert "at most 64 different pictures" in service.post(API + "predict/", many, format="json").text


def test_a_request_can_name_neither_a_file_nor_a_stored_picture(seeing, api, signed_in, tmp_path, monkeypatch):
    (tmp_path / "secret.png").write_bytes(picture(1))
    monkeypatch.chdir(tmp_path)
    curator, web = api("curator"), signed_in("curator", "other")
    for path in "secret.png", str(tmp_path / "secret.png"), StoredPicture.objects.first().key:
        for route in "predict/", "evaluate/", "samples/":
            answer = curator.post(API + route, {"rows": [row(1, path)]}, format="json")
            assert (answer.status_code, "Give a data: URL" in answer.text) == (400, True)
            ignoring = {"rows": [row(1, path)], "ignore_pictures": True}
            assert curator.post(API + route, ignoring, format="json").status_code < 300
        assert "Give a data: URL" in web.post(PAGE, {"chat": json.dumps(row(1, path))}).text


def test_a_version_of_texts_answers_as_before_and_says_so(trained, controller, jsonl):
    plain = {"query": "Will it rain?", "tools": ["get_weather"]}
    before = controller("predict", "--in", jsonl([plain]))
    for path in "missing.png", data_url(picture(0)):
        assert controller("predict", "--in", jsonl([plain | {"image_paths": [path]}])) == before | {"note": UNREAD}


def test_without_the_extra_training_fails_and_texts_are_still_answered(seeing, controller, jsonl, monkeypatch):
    monkeypatch.setattr(images, "load_image_encoder", REAL_LOADER)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    for arguments in ["train"], ["predict", "--in", jsonl([row(0)])]:
        with pytest.raises(CommandError, match=r"pip install 'safetensors"):
            controller(*arguments)
    assert controller("predict", "--in", jsonl([{"query": "Hello", "tools": TOOLS}]))["version"] == 1


def test_a_picture_is_encoded_once_and_goes_with_its_conversation(seeing, batch, encoded, controller, command):
    controller("train")
    assert len(encoded) == 90
    command("erase", "study", "--containing", "case 007", "--yes")
    assert (StoredPicture.objects.count(), PictureVector.objects.count()) == (89, 89)
    command("retract", "study", batch)
    assert not StoredPicture.objects.filter(visible=True).exists()
    command("retract", "study", batch, "--undo")
    assert controller("train")["swapped"]
    command("project", "study", "--delete", "--yes")
    assert (StoredPicture.objects.count(), PictureVector.objects.count()) == (0, 0)


def test_a_picture_that_was_learned_is_never_tested_on_later(seeing, project, load, controller, encoded):
    learned = [at for at, one in enumerate(stored_samples(project)) if part_of(one.group) != GATE]
    held_out = next(name for name in map(str, range(99)) if part_of(name) == GATE)
    load([row(number) | {"group": held_out} for number in learned], *KIND)
    assert controller("evaluate")["accuracy"] < 0.7
    assert controller("train", "--dry-run")["metrics"]["accuracy"] < 0.7


def test_live_pictures_are_learned_shown_and_removed(seeing, project, api, signed_in, controller):
    service, web = api("service"), signed_in("curator")
    assert service.post(API + "samples/", {"rows": [row(500), row(502), row(500)]}, format="json").json()["added"] == 2
    assert controller("train")["replayed"] == 2
    pages = f"replaysample/{project.replay_samples.first().pk}", f"conversation/{Conversation.objects.first().pk}"
    for page, number in zip(pages, (500, 0), strict=True):
        address = web.get(f"{PAGE}{page}/change/").text.partition('<img src="/p/')[2].partition('"')[0]
        shown = Image.open(io.BytesIO(web.get(f"/p/{address}").getvalue()))
        assert shown.tobytes() == Image.open(io.BytesIO(picture(number))).tobytes()
    replay.clear(project, actor="curator")
    run(project.jobs.get(kind=replay.SWEEP).pk)
    assert (StoredPicture.objects.count(), PictureVector.objects.count()) == (90, 90)


def test_training_outlasts_the_eviction_of_a_live_picture(
    encoded, batch, project, api, controller, command, monkeypatch
):
    command("project", "study", "--set", "controller_replay_size=1")
    service, live_samples = api("service"), training._Run._live_samples
    service.post(API + "samples/", row(500), format="json")

    def evicted_meanwhile(self, drawn):
        yield from live_samples(self, drawn)
        service.post(API + "samples/", row(501), format="json")
        project.jobs.filter(kind=replay.SWEEP).update(run_after=project.created)
        run(project.jobs.get(kind=replay.SWEEP).pk)

    monkeypatch.setattr(training._Run, "_live_samples", evicted_meanwhile)
    assert controller("train")["replayed"] == 1
    assert StoredPicture.objects.count() == 91


def test_an_evaluation_keeps_no_picture(seeing, project, api):
    job = api("curator").post(API + "evaluate/", {"rows": [row(500), row(501)]}, format="json").json()["id"]
    run(job)
    assert (project.jobs.get(pk=job).result["accuracy"], project.jobs.get(pk=job).arguments) == (1, {})


def test_the_projects_own_pairs_bring_their_pictures(project, load):
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "order_part", "arguments": {}}]}
    vote = {
        "response_a": call,
        "response_b": "No.",
        "winner": "a",
        "annotator": "ann",
        "model_a": "alder",
        "model_b": "birch",
    }
    load([vote | {"prompt": text, "images": [data_url(picture(0))]} for text in ("What now?", "And this?")])
    refit_if_stale(project, silent)
    first, second = stored_samples(project)
    assert pictures_read(first) == pictures_read(second) == [StoredPicture.objects.get().key]
    assert (first.group, first.messages[0]["content"]) == (second.group, "What now?")
    assert vote_examples(BatchList(project), silent) == [], "The router reads only text."
