"""Pictures in the shapes that people bring them in."""

import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Gold, Prompt, Response
from support.picture_rows import asking, key_of, part, png, showing, text
from tiebreak.chat import pictures_in
from tiebreak.images.models import StoredPicture
from tiebreak.text import PICTURE

ASKED = "What colour is the door?"
VOTE = {"chosen": "Red.", "rejected": "Green."}
SIDES = {"response_a": "Red.", "response_b": "Green.", "winner": "a"}
BARE = [{"role": "user", "content": [{"type": "image"}, text(ASKED)]}]


def answer(words):
    return [{"role": "assistant", "content": words}]


@pytest.fixture(autouse=True)
def _doors(tmp_path):
    for colour in ("red", "green"):
        (tmp_path / f"{colour}.png").write_bytes(png(colour))


def shown(model, column):
    return [pictures_in(json.loads(one or "[]")) for one in model.objects.order_by("pk").values_list(column, flat=True)]


@pytest.mark.parametrize(
    "rows",
    [
        [asking("red")],
        [{"prompt": f"<image>{ASKED}", "images": ["red.png"], **VOTE}],
        [{"conversations": [{"from": "human", "value": f"<image>{ASKED}"}], "images": ["red.png"], **VOTE}],
        [{"prompt": BARE, "images": ["red.png"], "chosen": answer("Red."), "rejected": answer("Green.")}],
        [{"images": ["red.png"], "chosen": BARE + answer("Red."), "rejected": BARE + answer("Green.")}],
        [{"question": ASKED, "image": "red.png", **SIDES}],
        [{"prompt": ASKED, "image_paths": "['red.png']", **SIDES}],
        [{"prompt": [part("red"), text(ASKED)], **SIDES}],
        [{"prompt": ASKED, "images": ["red.png"], "responses": ["Red.", "Green."]}],
        [{"prompt": ASKED, "image": "red.png", "response": said, "model": said} for said in ("Red.", "Green.")],
        [{f"conversation_{side}": asking("red")["prompt"] + answer(side) for side in "ab"} | {"winner": "a"}],
    ],
)
def test_every_spelling_gives_the_same_prompt(load, rows):
    load(rows)
    expected = [{"role": "user", "content": PICTURE + ASKED, "images": [key_of("red")]}]
    assert json.loads(Prompt.objects.get().chat) == expected
    assert (StoredPicture.objects.get().key, Comparison.objects.count()) == (key_of("red"), 1)
    assert load(rows)["added"] == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"response_a": showing("red"), "response_b": showing("green"), "winner": "a"},
        {"response_a": [part("red")], "response_b": part("green")},
        {"images_a": "red.png", "images_b": "green.png", "model_a": "x", "model_b": "y", "winner": "a"},
        {"chosen": "Here:", "rejected": "Here:", "chosen_images": ["red.png"], "rejected_images": ["green.png"]},
        {"responses": [{"text": "Here:", "images": [f"{colour}.png"]} for colour in ("red", "green")]},
        {
            f"conversation_{side}": [
                {"role": "user", "content": "Door"},
                *showing(colour),
                {"role": "user", "content": "Thanks"},
                *answer("Welcome"),
            ]
            for side, colour in (("a", "red"), ("b", "green"))
        },
    ],
)
def test_responses_that_differ_only_in_their_pictures_are_two(load, fields):
    load([{"prompt": "Door", **fields}])
    assert shown(Response, "steps") == [[key_of("red")], [key_of("green")]]
    assert Comparison.objects.get().askable


@pytest.mark.parametrize("container", ["folder", "zip", "parquet", "csv"])
def test_one_text_with_two_pictures_is_two_prompts(project, command, jsonl, tmp_path, container):
    rows = [{"prompt": ASKED, "images": [f"{colour}.png"], **VOTE} for colour in ("red", "green")]
    path = jsonl(rows)
    if container == "zip":
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as packed:
            for name in (path.name, "red.png", "green.png"):
                packed.write(tmp_path / name, name)
                (tmp_path / name).unlink()
        path = tmp_path / "all.zip"
    elif container == "parquet":
        rows = [{"prompt": ASKED, "image": {"bytes": png(one), "path": "gone.png"}, **VOTE} for one in ("red", "green")]
        pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "all.parquet")
    elif container == "csv":
        lines = ["prompt,image_path,chosen,rejected", *(f"{ASKED},{one}.png,Red.,Green." for one in ("red", "green"))]
        (path := tmp_path / "all.csv").write_text("\n".join(lines))
    assert command("import", "study", path, "--dry-run")["added"] == 2
    assert not StoredPicture.objects.exists()
    command("import", "study", path)
    assert shown(Prompt, "chat") == [[key_of("red")], [key_of("green")]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"images": ["blue.png"]}, "prompt: the picture 'blue.png'"),
        ({"images": ["data:image/png;base64,AAAA"]}, "prompt: the picture given inline"),
        ({"images": ["https://example.com/red.png"]}, "prompt: .* nothing is fetched"),
        ({"images": [key_of("green")]}, "prompt: the picture 'picture-"),
        ({"images_b": ["blue.png"]}, "response_b: the picture 'blue.png'"),
        ({"prompt": BARE}, "prompt has a place for a picture"),
        ({"prompt": "<image><image>Which?", "images": ["red.png"]}, "the places for pictures.* number 2"),
        ({"prompt": [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]}, ".*not text"),
    ],
)
def test_a_picture_that_cannot_be_read_is_named_on_its_line(load, fields, cause):
    with pytest.raises(CommandError, match=f"line 2: {cause}"):
        load([asking("red"), {"prompt": ASKED, **SIDES} | fields])
    assert not StoredPicture.objects.exists()


def test_pictures_stand_for_a_missing_prompt_only_when_told(load):
    rows = [{"image": "red.png", **SIDES}]
    assert "name them with --map images=COLUMN" in " ".join(load(rows, "--dry-run")["notes"])
    load(rows, "--map", "images=image")
    assert shown(Prompt, "chat") == [[key_of("red")]]


def test_gold_has_pictures_too(load):
    load([{"prompt": ASKED, "images": ["red.png"], **SIDES}], "--kind", "gold")
    assert (Gold.objects.count(), shown(Prompt, "chat")) == (1, [[key_of("red")]])


@pytest.mark.parametrize(
    "shape",
    [
        lambda a, b: SIDES | {"image_a": a, "image_b": b},
        lambda a, b: VOTE | {"chosen_image": a, "rejected_image": b},
        lambda a, b: {
            "responses": [{"text": "Red.", "image": a, "rank": 1}, {"text": "Green.", "image": b, "rank": 2}]
        },
    ],
)
def test_a_responses_picture_may_be_named_in_the_singular(load, shape):
    red, green, blue = (part(colour)["image_url"]["url"] for colour in ("red", "green", "blue"))
    load([{"prompt": "Draw a door."} | shape(first, green) for first in (red, blue)])
    assert (Comparison.objects.count(), StoredPicture.objects.count()) == (2, 3)


def test_pictures_that_are_not_read_are_never_said_to_be_kept(load):
    addresses = {"image_a": "https://example.com/a.png", "image_b": "https://example.com/b.png"}
    rows = [{"prompt": ASKED, "sketch": part("red")["image_url"]["url"]} | SIDES | addresses]
    notes = " ".join(load(rows, "--map", "images=")["notes"])
    assert "Pictures in extra columns were left out" in notes
    assert "metadata: sketch" not in notes


def test_a_one_word_prompt_with_a_picture_is_no_id(load):
    vote = {"prompt": "Describe", "model_a": "x", "model_b": "y", "winner": "a"}
    load([vote | {"image": part(colour)["image_url"]["url"]} for colour in ("red", "blue")])
    assert (Prompt.objects.count(), StoredPicture.objects.count()) == (2, 2)


def test_feedback_with_pictures_is_refused_unless_they_are_left_out(load):
    rows = [{"prompt": ASKED, "completion": "Red.", "label": True, "images": [part("red")["image_url"]["url"]]}]
    with pytest.raises(CommandError, match="line 1: feedback cannot hold pictures"):
        load(rows, "--kind", "feedback")
    assert load(rows, "--kind", "feedback", "--map", "images=")["added"] == 1
