"""Exports with pictures, read by the library `datasets` and imported again. The pictures are drawn here."""

import io
import tracemalloc

import datasets
import numpy as np
import pytest
from PIL import Image

from annotations.models import Comparison
from support.rows import row
from tiebreak.images.picture import data_url

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def url(image):
    image.save(file := io.BytesIO(), "PNG")
    return data_url(file.getvalue(), "image/png")


def part(colour):
    return {"type": "image_url", "image_url": {"url": url(Image.new("RGB", (8, 6), colour))}}


def text(said):
    return {"type": "text", "text": said}


def colours(images):
    return [one.convert("RGB").getpixel((0, 0)) for one in images]


@pytest.fixture
def asked(load):
    """Imports a prompt without pictures, and one with two that has a rewrite."""
    prompt = [{"role": "user", "content": [part(RED), text("Or this?"), part(BLUE)]}]
    load([row(0, winner="a"), row(1, prompt=prompt, winner="b", annotator="r1", rewrite="Red.", review="accepted")])


@pytest.fixture
def drawn(asked, load):
    """Adds a response that is only a picture, in a ranking."""
    load([row(2, response_a=[{"role": "assistant", "content": [part(GREEN)]}], winner="a", ranking="f" * 32)])


@pytest.fixture
def loaded(command, tmp_path, monkeypatch):
    # It would otherwise report each load to Hugging Face.
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)

    def read(name, *flags, ending="parquet"):
        path = tmp_path / name / f"rows.{ending}"
        path.parent.mkdir()
        command("export", "study", "--format", name, "--card", "-o", path, *flags)
        path.with_name("rows.card.md").rename(path.with_name("README.md"))
        return datasets.load_dataset(str(path.parent), split="train", cache_dir=str(tmp_path / "cache"))

    return read


def test_datasets_decodes_the_pictures_in_the_shape_that_trl_reads(asked, load, loaded):
    load([{"prompt": "Hi", "response": "Hello", "signal": "up"}], "--kind", "feedback")
    pictured, plain, rewritten = loaded("dpo-chat")
    assert [colours(one["images"]) for one in (pictured, plain, rewritten)] == [[RED, BLUE], [], [RED, BLUE]]
    place = {"type": "image", "text": None}
    assert pictured["prompt"] == [{"role": "user", "content": [place, text("Or this?"), place]}]
    assert plain["chosen"] == [{"role": "assistant", "content": [text("First answer to 0.")]}]
    assert (rewritten["written_by"], "chosen_images" in rewritten) == ("r1", False)
    for name in ("dpo", "reward", "kto"):
        rows = list(loaded(name))
        assert (rows[0]["prompt"], colours(rows[0]["images"])) == ("<image>Or this?<image>", [RED, BLUE])
        assert all(len(one["images"]) == one["prompt"].count("<image>") for one in rows)
    assert colours(loaded("sft")[0]["images"]) == [RED, BLUE]


def test_a_responses_pictures_have_a_column_of_their_own(drawn, loaded, command, export):
    [found] = (one for one in loaded("dpo-chat") if one["chosen_images"])
    assert (found["images"], colours(found["chosen_images"]), found["rejected_images"]) == ([], [GREEN], [])
    assert found["chosen"] == [{"role": "assistant", "content": [{"type": "image"}]}]
    assert sorted(colours(one["images"]) for one in loaded("sft")) == [[], [GREEN], [RED, BLUE]]
    report = command("export", "study", "--format", "dpo-chat", "--dry-run")
    assert "cannot train on: 1. To leave them out, give --drop-response-images." in " ".join(report["notes"])
    assert (report["rows"], len(export("dpo-chat", "--drop-response-images"))) == (4, 3)


def test_openai_gets_data_urls(asked, export):
    content = export("openai-dpo")[0]["input"]["messages"][0]["content"]
    assert [one["type"] for one in content] == ["image_url", "text", "image_url"]
    assert content[0]["image_url"]["url"] == export("dpo")[0]["images"][0]
    assert content[0]["image_url"]["url"].startswith("data:image/png;base64,")


@pytest.mark.parametrize("name", ["dpo-chat", "openai-dpo"])
def test_json_lines_load_though_the_only_picture_came_late(load, command, tmp_path, loaded, name):
    load([*(row(n, winner="a") for n in range(200)), row(200, images=[part(RED)["image_url"]["url"]], winner="a")])
    command("export", "study", "--format", name, "-o", path := tmp_path / "rows.jsonl")
    # It guesses the types from this many bytes.
    options = {"chunksize": 20_000, "cache_dir": str(tmp_path / "cache")}
    rows = datasets.load_dataset("json", data_files=str(path), split="train", **options)
    assert (len(rows), str(list(rows)).count("data:image/png")) == (201, 1)
    assert len(set(path.read_text().splitlines())) == 201


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_pictures_import_again_under_the_same_keys(drawn, command, tmp_path, ending):
    def keys(slug):
        return set(Comparison.objects.filter(project__slug=slug).values_list("key", flat=True))

    for name in ("judgments", "arena", "pairs", "rankings"):
        command("export", "study", "--format", name, "-o", path := tmp_path / f"{name}.{ending}")
        assert command("import", "study", path)["added"] == 0, name
        command("import", name, path)
        assert len(keys(name)) == len(keys(name) & keys("study")) == (1 if name == "rankings" else 3), name


def test_a_training_export_with_pictures_adds_no_votes_to_its_project(load, command, tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [text("This?"), part(RED)]}]
    reply = [{"role": "assistant", "content": [text("Here:"), part(GREEN)]}]
    load([row(prompt=chat, winner="a"), row(prompt=chat[1:], response_b=reply, winner="b")])
    for name in ("dpo", "dpo-chat", "openai-dpo"):
        command("export", "study", "--format", name, "-o", path := tmp_path / f"{name}.parquet")
        assert command("import", "study", path)["added"] == 0, name


def test_memory_does_not_grow_with_the_pictures(load, command, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (60, 200, 200, 3), np.uint8)
    load([row(n, images=[url(Image.fromarray(one))], winner="a") for n, one in enumerate(noise)])
    command("export", "study", "--format", "dpo", "--dry-run")
    peaks, path = [], tmp_path / "rows.jsonl"
    for rows in (10, 60):
        tracemalloc.start()
        command("export", "study", "--format", "dpo-chat", "--sample", rows, "-o", path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert path.stat().st_size > noise.nbytes
    assert peaks[1] - peaks[0] < noise.nbytes / 5


@pytest.mark.parametrize("name", ["dpo", "kto"])
def test_a_typed_tag_is_no_pictures_place(load, export, name):
    prompt = [{"role": "user", "content": [text("Is this an <image> tag?"), part(RED)]}]
    load([row(0, prompt=prompt, response_a="Yes, <image>.", winner="a")])
    for one in export(name):
        assert (
            "".join(cell for cell in one.values() if isinstance(cell, str)).count("<image>") == len(one["images"]) == 1
        )


def test_the_prompts_about_one_picture_are_held_out_together(load, command, tmp_path):
    prompts = (
        [{"role": "user", "content": [part((shade, 0, 0)), text(f"Question {n}?")]}]
        for shade in range(10)
        for n in range(4)
    )
    load([row(0, prompt=prompt, winner="a") for prompt in prompts])

    def notes(share):
        return " ".join(
            command("export", "study", "--format", "dpo", "--test-share", share, "-o", tmp_path / "o.jsonl")["notes"]
        )

    assert "training set too" not in notes(0.2)
    assert "Of the test set's 3 pictures, 1 are in the training set too" in notes(0.25)
