import pytest

from annotations.keys import content_key
from routing.controller.conversations.transcripts import query_of, read_transcript, samples_of
from routing.controller.engine.pictures import pictures_read
from tiebreak.errors import BadInput

CALL = {"role": "assistant", "content": "", "tool_calls": [{"name": "look", "arguments": {}}]}
DONE = {"role": "assistant", "content": "Done. SVG has an <image> tag."}


def named(reference, place):
    return reference.upper()


def user(*parts):
    return {"role": "user", "content": [*parts, {"type": "text", "text": "And this?"}]}


def url(path):
    return {"type": "image_url", "image_url": {"url": path}}


TEXT, OPEN, TAGGED = user(), user({"type": "image"}), {"role": "user", "content": "<image>And this?"}
RESULT = {"role": "user", "content": [{"type": "tool_result", "content": [url("b")]}]}


@pytest.mark.parametrize(
    ("row", "seen"),
    [
        ({"messages": [user(url("a")), CALL, user(url("b"), url("c")), DONE]}, [["A"], ["B", "C"]]),
        ({"messages": [TEXT, CALL, RESULT, DONE], "system": "Be brief."}, [[], ["B"]]),
        ({"messages": [OPEN, CALL, OPEN, DONE], "images": ["a", "b"]}, [["A"], ["B"]]),
        ({"messages": [TEXT, CALL, TAGGED, DONE], "images": '["b"]'}, [[], ["B"]]),
        ({"messages": [TEXT, CALL, TEXT | {"images": ["b"]}, DONE]}, [[], ["B"]]),
        ({"messages": [TEXT, CALL, TEXT, DONE], "image_paths": ["a"]}, [["A"], ["A"]]),
        ({"messages": [TEXT, CALL | {"content": [url("a")]}]}, [[]]),
        ({"prompt": [OPEN], "chosen": [CALL], "rejected": [DONE], "images": ["a"]}, [["A"]]),
        ({"feature_text": "Login", "success": True, "images": "a"}, [["A"]]),
    ],
)
def test_a_decision_sees_only_the_pictures_that_came_before_it(row, seen):
    samples = samples_of(row, named)
    assert [pictures_read(one) for one in samples] == seen
    texts = [[message["content"] for message in one.messages] for one in samples]
    assert texts == [[message["content"] for message in one.messages] for one in samples_of(row)]


def test_a_query_reads_no_picture_that_it_will_not_use():
    read = []
    query = query_of({"messages": [user(url("a")), CALL, user(url("b"))]}, lambda path, _: read.append(path) or path)
    assert read == pictures_read(query) == ["b"]


def test_pictures_tell_samples_apart_and_keep_them_together():
    rows = [{"query": text, "target_tool": "look", "image_paths": [path]} for text, path in ("xa", "xb", "ya")]
    first, other_picture, other_text = (samples_of(row, named)[0] for row in rows)
    assert len({first.key, other_picture.key, other_text.key}) == 3
    assert other_picture.group != first.group == other_text.group


def test_too_few_or_too_many_pictures_are_refused():
    with pytest.raises(BadInput, match="number 2, and the images 1"):
        samples_of({"messages": [OPEN, CALL, OPEN, DONE], "images": ["a"]}, named)
    with pytest.raises(BadInput, match="the limit is 1,000"):
        samples_of({"messages": [TEXT, CALL], "images": ["a"] * 1001}, named)


def test_a_row_whose_pictures_are_only_listed_has_the_key_that_it_was_first_stored_under():
    row = {"messages": [user(url("b"), url("data:image/png;base64,AAAA"), {"type": "image"}), CALL], "images": ["a"]}
    transcript = read_transcript(row)
    assert transcript.image_paths == ("a", "b", "(inline image)", "(inline image)")
    assert content_key(transcript.dumps()) == "a6552a2ccf4c4d3919043e72779acbe9"
