"""From a message's parts, and the paths and bytes in a file, to keys. No database is needed."""

import base64
import io
import json
import os
import stat
import zipfile

import pyarrow as pa
import pytest
from pyarrow import parquet

from support.picture_rows import key_of, part, png, text
from tiebreak import chat
from tiebreak.errors import BadInput
from tiebreak.files.readers import Reader, Source, file_rows
from tiebreak.images.reading import Pictures
from tiebreak.text import PICTURE

RED = base64.b64encode(png("red")).decode()


def read(*messages):
    return chat.read_messages(list(messages), "prompt", "user", pictures=True)


def keys_in(source):
    pictures = Pictures()
    return list(file_rows(source, lambda row: pictures.add(*chat.image_paths(row["images"]), "images"), pictures))


def lines(*paths):
    return "".join(json.dumps({"images": [path]}) + "\n" for path in paths)


def zipped(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "upload", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Source(tmp_path / "upload", "set.zip")


@pytest.mark.parametrize(
    "message",
    [
        {"content": [text("Is "), part("red"), text(" red?")]},
        {"content": [text("Is "), {"type": "input_image", "image_url": f"data:image/png;base64,{RED}"}, " red?"]},
        {"content": ["Is ", {"type": "image", "source": {"type": "base64", "data": RED}}, " red?"]},
        {"content": [text("Is "), {"type": "image", "text": None}, text(" red?")], "images": [RED]},
        {"content": "Is <image> red?", "image_paths": f"DATA:;base64,{RED[:30]}\n{RED[30:].rstrip('=')}"},
        {"content": [text(f"Is {PICTURE}"), part("red"), text(" red?")]},
    ],
)
def test_every_spelling_of_a_picture_gives_one_message(message):
    pictures, once = Pictures(), read(message)
    assert read(*once) == once
    stored = pictures.attach(once, "prompt")
    assert stored == [{"role": "user", "content": f"Is {PICTURE} red?", "images": [key_of("red")]}]
    written = chat.with_parts(stored, lambda key: chat.url_part(pictures[key].data_url))
    assert [one["type"] for one in written[0]["content"]] == ["text", "image_url", "text"]
    assert Pictures().attach(read(*written), "prompt") == stored


def test_a_tools_result_may_be_a_picture():
    result = {"type": "tool_result", "tool_use_id": "1", "content": [part("red")]}
    [message] = Pictures().attach(read({"content": [result]}), "prompt")
    assert message == {"role": "tool", "content": PICTURE, "tool_call_id": "1", "images": [key_of("red")]}


def test_a_rows_pictures_fill_its_places_in_order_or_else_open_the_question():
    prompt, response = read({"content": "<image> or <image>?"}), read({"content": "SVG has <image>."})
    chat.place_pictures(["a", "b"], prompt, response)
    assert (prompt[0]["images"], response[0]["content"]) == (["a", "b"], "SVG has <image>.")
    prompt = read({"role": "system", "content": "Be brief."}, {"content": "Why?"})
    chat.place_pictures(["a"], prompt)
    assert [message["content"] for message in prompt] == ["Be brief.", f"{PICTURE}Why?"]
    with pytest.raises(BadInput, match="number 2, and the images 1"):
        chat.place_pictures(["a"], read({"content": "<image> or <image>?"}))
    with pytest.raises(BadInput, match="has a place for a picture, and the row gives none"):
        Pictures().attach(read({"content": [{"type": "image"}]}), "prompt")


def test_as_text_two_pictures_differ():
    red, blue = (Pictures().attach(read({"content": [part(one), "Why?"]}), "prompt") for one in ("red", "blue"))
    assert chat.plain_text(red[0]) == f"[picture {key_of('red')[8:20]}]Why?" != chat.plain_text(blue[0])


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("http://127.0.0.1:9/a.png", "is an address, and nothing is fetched"),
        ("a.png", "'a.png' is a path, and these rows came with no folder"),
        (key_of("red"), "came with no folder"),
        ("data:image/png;base64,!!!", "given inline is not valid base64"),
        ("data:image/svg+xml,%3Csvg/%3E", "given inline is broken, or is not a JPEG"),
    ],
)
def test_a_reference_that_cannot_be_read_is_named(reference, cause):
    with pytest.raises(BadInput, match=f"^prompt: the picture .*{cause}"):
        Pictures().add(reference, "prompt")


def test_paths_lead_from_the_file_or_from_the_top_of_its_folder_or_zip(tmp_path):
    files = {
        "data/rows.jsonl": lines("red.png", "all\\blue.png", "./café.png"),
        "data/red.png": png("red"),
        "red.png": png("black"),
        "all/blue.png": png("blue"),
        "data/cafe\u0301.png": png("green"),
        "__MACOSX/data/._rows.jsonl": "\0",
    }
    for name, content in files.items():
        (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    wanted = [key_of(colour) for colour in ("red", "blue", "green")]
    assert keys_in(Source.named(str(tmp_path / "set"))) == keys_in(zipped(tmp_path, files)) == wanted
    with pytest.raises(BadInput, match=r"line 2: images: the picture .* is not in the file's folder"):
        keys_in(Source.named(str(tmp_path / "set/data/rows.jsonl")))


@pytest.mark.parametrize("path", ["../red.png", "..\\red.png", "{top}/red.png", "link.png", "up/red.png", "C:/red.png"])
def test_no_path_leads_out_of_the_folder(tmp_path, path):
    (tmp_path / "red.png").write_bytes(png("red"))
    (folder := tmp_path / "set").mkdir()
    (folder / "link.png").symlink_to(tmp_path / "red.png")
    (folder / "up").symlink_to(tmp_path)
    (folder / "rows.jsonl").write_text(lines(path.format(top=tmp_path)))
    for name in (folder, folder / "rows.jsonl"):
        with pytest.raises(BadInput, match="leads out of the file's folder"):
            keys_in(Source.named(str(name)))


def test_an_upload_has_no_folder_and_a_pipe_is_no_picture(tmp_path):
    (tmp_path / "red.png").write_bytes(png("red"))
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "rows.jsonl").write_text(lines("red.png", "pipe.png"))
    with pytest.raises(BadInput, match=r"line 1: .*came with no folder"):
        keys_in(Source(tmp_path / "rows.jsonl", "upload"))
    with pytest.raises(BadInput, match=r"line 2: .*is not in the file's folder"):
        keys_in(Source.named(str(tmp_path / "rows.jsonl")))


LINK = zipfile.ZipInfo("a.png")
LINK.external_attr = stat.S_IFLNK << 16
BAD_ZIPS = {
    "set.zip/rows.jsonl, line 1: images: the picture 'a.png' is not in": {},
    "is a link": {LINK: "red.png"},
    "is over the limit of 20 MiB": {"a.png": bytes(20 * 2**20 + 1)},
    "unpacks to over 500 times its size": {"more.jsonl": b" " * 65 * 2**20},
}


@pytest.mark.parametrize("cause", BAD_ZIPS)
def test_a_bad_zip_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(BadInput, match=cause):
        keys_in(zipped(tmp_path, {"rows.jsonl": lines("a.png")} | BAD_ZIPS[cause]))


def test_a_zip_needs_rows_and_is_unpacked_under_no_name_of_its_own(tmp_path):
    with pytest.raises(BadInput, match="the zip has no file that ends in"):
        Reader(zipped(tmp_path, {"a.png": png("red")}))
    assert len(list(Reader(zipped(tmp_path, {f"{tmp_path}/out.jsonl": lines("a.png")})))) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["upload"]


@pytest.mark.parametrize("cell", [lambda data: data, lambda data: [{"bytes": data, "path": "long/gone.png"}]])
def test_parquet_holds_pictures_as_bytes(tmp_path, cell):
    parquet.write_table(pa.table({"images": [cell(png("red")), cell(png("blue")[:-30])]}), buffer := io.BytesIO())
    (tmp_path / "rows").write_bytes(buffer.getvalue())
    pictures, (good, bad) = Pictures(), Reader(Source(tmp_path / "rows", "rows"))
    assert pictures.add(*chat.image_paths(good.fields["images"]), "images") == key_of("red")
    with pytest.raises(BadInput, match="is broken"):
        pictures.add(*chat.image_paths(bad.fields["images"]), "images")
