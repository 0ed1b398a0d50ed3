"""Reading a stream: each way in which servers spell or break one, as the `openai` SDK sees it through the proxy."""

import json
import threading

import openai
import pytest

from routing.proxy.streams import EventReader
from support.proxy import HELLO, text_of
from support.stand_in import DONE, Answer, Stream, chunk, completion, counted, refusal

STOP = chunk(finish="stop")
LATE_ERROR = {"error": {"message": "The GPU fell over.", "code": 500}}


def test_usage_is_asked_for_and_held_back_from_a_caller_who_did_not_ask(proxy, stand_in, logged):
    unasked = list(proxy.ask(stream=True))
    asked = list(proxy.ask(stream=True, stream_options={"include_usage": True, "include_obfuscation": False}))
    assert [body["stream_options"] for body in stand_in.bodies] == [
        {"include_usage": True},
        {"include_usage": True, "include_obfuscation": False},
    ]
    assert all(one.choices for one in unasked)
    assert (asked[-1].choices, asked[-1].usage.completion_tokens) == ([], 20)
    assert text_of(unasked) == text_of(asked) == "dear on Hello"
    assert [(one.prompt_tokens, one.completion_tokens, one.estimated) for one in logged()] == [(10, 20, False)] * 2


def test_the_last_usage_counts_even_on_a_chunk_with_a_choice(proxy, stand_in, logged):
    def usage(tokens):
        return {"prompt_tokens": 100, "completion_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 60}}

    no_choices = {**chunk(), "choices": []}
    blocks = [no_choices, chunk("a", usage=usage(1)), chunk("b", "stop", usage(2)), no_choices, DONE]
    stand_in.answers.append(Stream(blocks))
    assert proxy.text() == "ab"
    (row,) = logged()
    assert (row.prompt_tokens, row.completion_tokens, row.cached_tokens) == (100, 2, 60)
    assert row.cost == pytest.approx((100 * 3 + 2 * 12) / 1e6)


def test_a_server_that_refuses_to_count_is_asked_without_and_its_tokens_are_estimated(proxy, stand_in, logged):
    extra = {"message": "Extra inputs are not permitted: body.stream_options"}
    stand_in.answers.append(Answer(extra, 422))
    assert proxy.text() == proxy.text() == "dear on Hello"
    assert ["stream_options" in body for body in stand_in.bodies] == [True, False, False]
    assert [(one.completion_tokens, one.estimated, one.failures) for one in logged()] == [(4, True, "")] * 2


BREAKS = {
    "a clean close": Stream([]),
    "a dropped connection": Stream([], ends=False),
    "an early [DONE]": Stream([DONE]),
    "an error event": Stream([LATE_ERROR, DONE]),
    "an error in a choice": Stream([chunk(finish="error"), DONE]),
    "llama.cpp's error line": Stream([b'error: {"message": "The GPU fell over.", "code": 500}\n\n', DONE]),
    "a named error event": Stream([b"event: error\ndata: overloaded\n\n"]),
    "half an event": Stream([b'data: {"choices": [{"del']),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_stream_that_breaks_after_its_first_token_ends_in_an_error_and_is_joined_to_nothing(
    proxy, stand_in, logged, name
):
    stand_in.answers.append(Stream([chunk("Half an"), chunk(" answer"), *BREAKS[name].blocks], BREAKS[name].ends))
    seen = []
    with pytest.raises(openai.APIError, match="dear failed"):
        seen.extend(proxy.ask(stream=True))
    assert (text_of(seen), len(stand_in.requests)) == ("Half an answer", 1)
    (row,) = logged()
    assert (row.ending, row.estimated, row.completion_tokens) == ("broken", True, 4)


@pytest.mark.parametrize("name", BREAKS)
def test_a_stream_that_breaks_before_its_first_token_is_taken_over(proxy, stand_in, logged, name):
    opening = chunk("", role="assistant") | {"id": "dear's"}
    stand_in.answers.append(Stream([opening, b": waiting\n\n", 0.02, *BREAKS[name].blocks], BREAKS[name].ends))
    answer = proxy.raw(stream=True)
    chunks = list(answer.parse())
    assert (answer.headers["x-tiebreak-model"], text_of(chunks)) == ("cheap", "cheap on Hello")
    assert "dear's" not in {one.id for one in chunks}
    assert [(one.model, one.ending, one.failures[:5]) for one in logged()] == [("cheap", "answered", "dear:")]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("body", [LATE_ERROR, b"<html>\n<p>Sign in</p>\n</html>", b"", {"choices": None, **LATE_ERROR}])
def test_status_200_with_a_body_that_is_no_answer_is_an_error(proxy, stand_in, body, stream):
    stand_in.answers.append(Answer(body if isinstance(body, bytes) else json.dumps(body, indent=2).encode()))
    with pytest.raises(openai.InternalServerError, match="dear failed") as raised:
        proxy.ask(model="dear", stream=stream)
    assert raised.value.status_code == 502
    assert ("GPU fell over" in raised.value.message) == isinstance(body, dict)


def test_a_server_that_ignores_stream_is_streamed_all_the_same(proxy, stand_in):
    stand_in.answers.append(Answer(json.dumps(completion("All at once").body).encode()))
    assert proxy.text() == "All at once"


@pytest.mark.parametrize("ending", [Stream([]), Stream([], ends=False), Stream([DONE, threading.Event()])])
def test_a_stream_is_whole_once_it_has_a_finish_reason(proxy, stand_in, logged, ending):
    stand_in.answers.append(Stream([chunk("Whole"), STOP, *ending.blocks], ending.ends))
    assert proxy.text() == "Whole"
    assert [(one.ending, one.estimated) for one in logged()] == [("answered", True)]


def test_a_stream_of_two_choices_is_whole_only_when_both_have_finished(proxy, stand_in):
    second = chunk("Other")
    second["choices"][0]["index"] = 1
    stand_in.answers.append(Stream([chunk("One"), second, STOP, DONE]))
    with pytest.raises(openai.APIError, match="ended before the answer did"):
        proxy.text(n=2)


TRICKY = "Grüße, 世界 🙂\u2028next\u2029\x85line"
EVENT = json.dumps(chunk(TRICKY), ensure_ascii=False).encode()


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_are_read_from_bytes_wherever_a_read_ends(proxy, stand_in, newline):
    lines = [b": OPENROUTER PROCESSING", b"", b"id: 1", b"data:" + EVENT, b"", b":", b""]
    lines += [b"data: " + line for line in json.dumps(STOP, indent=1).encode().splitlines()] + [b"", b"data: [DONE]"]
    content = newline.join(lines)
    expected = [*(reader := EventReader()).read(content), *reader.finish()]
    for at in range(1, len(content)):
        reader = EventReader()
        assert [*reader.read(content[:at]), *reader.read(content[at:]), *reader.finish()] == expected
    stand_in.answers.append(Stream([content[at : at + 1] for at in range(len(content))]))
    assert proxy.text() == TRICKY


def test_keep_alives_do_not_put_off_the_deadline_or_another_models_turn(proxy, stand_in, endpoint, set_up):
    waiting = Stream([b": busy\n\n", 0.05] * 400)
    set_up(proxy_first_token_seconds=0.2)
    stand_in.answers.append(waiting)
    assert proxy.text() == "cheap on Hello"
    endpoint("dear", "--timeout", 0.3)
    proxy.catch_up()
    stand_in.answers.append(waiting)
    with pytest.raises(openai.InternalServerError) as raised:
        proxy.text(model="dear")
    assert raised.value.status_code == 504


def test_an_answer_that_has_begun_may_take_longer_than_the_wait_for_its_first_token(proxy, stand_in, set_up):
    set_up(proxy_first_token_seconds=1)
    stand_in.answers.append(Stream([chunk(reasoning_content="Hm."), 1.3, chunk("Slow"), STOP, DONE]))
    assert proxy.text() == "Slow"


def test_each_token_is_passed_on_as_it_comes(proxy, stand_in):
    go_on = threading.Event()
    stand_in.answers.append(Stream([chunk("First"), go_on, chunk(" second"), STOP, counted(), DONE]))
    answer = proxy.raw(stream=True)
    assert answer.headers["content-type"].startswith("text/event-stream")
    assert answer.headers["x-accel-buffering"] == "no"
    chunks = answer.parse()
    assert text_of([next(chunks)]) == "First"
    go_on.set()
    assert text_of(chunks) == " second"


def piece(index, call_id=None, name=None, arguments=""):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return {"function": function} | ({"id": call_id, "type": "function"} if call_id else {}) | index


PIECES = {
    "by index": [
        *(piece({"index": 0}, "a", "weather"), piece({"index": 1}, "b", "time", '{"zone"')),
        *(piece({"index": 0}, arguments='{"city": "Oslo"}'), piece({"index": 1}, arguments=': "CET"}')),
    ],
    **{
        name: [
            *(piece(index, "a", "weather", '{"city"'), piece(index, arguments=': "Oslo"}')),
            *(piece(index, "b", "time", '{"zone"'), piece(index, "b", "time", ': "CET"}')),
        ]
        for name, index in (("without an index", {}), ("always at index 0", {"index": 0}))
    },
}


@pytest.mark.parametrize("name", PIECES)
def test_tool_calls_arrive_whole_however_their_pieces_are_numbered(proxy, stand_in, name):
    pieces = [chunk(tool_calls=[one]) for one in PIECES[name]]
    stand_in.answers.append(Stream([chunk(role="assistant"), *pieces, chunk(finish="tool_calls"), DONE]))
    with proxy.client.chat.completions.stream(model="tiebreak", messages=HELLO) as stream:
        calls = stream.get_final_completion().choices[0].message.tool_calls
    found = [(one.id, one.function.name, json.loads(one.function.arguments)) for one in calls]
    assert found == [("a", "weather", {"city": "Oslo"}), ("b", "time", {"zone": "CET"})]


def test_a_refusal_before_the_stream_has_its_true_status(proxy, stand_in):
    stand_in.answers.append(refusal(400, "temperature is too high", param="temperature", code="invalid_value"))
    with pytest.raises(openai.BadRequestError) as raised:
        proxy.ask(stream=True)
    assert (raised.value.param, raised.value.code, len(stand_in.requests)) == ("temperature", "invalid_value", 1)
