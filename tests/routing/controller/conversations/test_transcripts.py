import json
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routing.controller.conversations.transcripts import Transcript, query_of, read_transcript, samples_of
from routing.controller.engine.samples import NO_TOOL, Tool
from tiebreak.errors import BadInput

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "description": "Forecast", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": WEATHER}]
ASK, RESULT, REPLY = "Rain in Zürich?", '{"rain":true}', "Yes."
CALL = {"name": "weather", "arguments": {"city": "Zürich"}}
SPELLED = json.dumps(CALL, ensure_ascii=False)


def say(role, content=None, **more):
    return {"role": role, "content": content, **more}


def calling(*names):
    return say("assistant", tool_calls=[{"id": f"id-{name}", "function": {"name": name}} for name in names])


def typed(role, **blocks):
    return say(role, [{"type": kind, "value": value} for kind, value in blocks.items()])


def shared(*turns):
    return [{"from": speaker, "value": value} for speaker, value in turns]


USER, ANSWER = say("user", ASK), say("assistant", REPLY)
SAME_CHAT = [
    (
        "openai",
        {
            "messages": [USER, say("assistant", tool_calls=[{"function": CALL}]), say("tool", RESULT), ANSWER],
            "tools": TOOLS,
        },
    ),
    (
        "openai",
        {
            "conversations": [USER, say("assistant", function_call=CALL), say("function", RESULT), ANSWER],
            "functions": [WEATHER],
        },
    ),
    (
        "typed-blocks",
        {
            "messages": [
                typed("user", text=ASK),
                typed("assistant", reasoning="Hm.", tool_call=SPELLED),
                typed("tool", text=RESULT),
                typed("assistant", text=REPLY),
            ],
            "tools": json.dumps(TOOLS),
        },
    ),
    (
        "sharegpt",
        {
            "conversations": shared(
                ("human", ASK), ("function_call", SPELLED), ("observation", RESULT), ("gpt", REPLY)
            ),
            "tools": json.dumps([WEATHER]),
        },
    ),
    (
        "glaive",
        {
            "system": f"SYSTEM: Use these -\n{json.dumps(WEATHER, indent=4)}\n",
            "chat": f"USER: {ASK}\n\n\nASSISTANT: <functioncall> "
            + """{"name": "weather", "arguments": '{"city": "Zürich"}'}"""
            f" <|endoftext|>\n\n\nFUNCTION RESPONSE: {RESULT}\n\n\nASSISTANT: {REPLY} <|endoftext|>\n",
        },
    ),
    (
        "anthropic",
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": [
                USER,
                say("assistant", [{"type": "tool_use", "id": "t", "name": "weather", "input": CALL["arguments"]}]),
                say(
                    "user", [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": RESULT}]}]
                ),
                ANSWER,
            ],
            "tools": [{"name": "weather", "description": "Forecast", "input_schema": SCHEMA}],
        },
    ),
    (
        "hermes",
        {
            "conversations": shared(
                (
                    "system",
                    f"See <tools></tools>: <tools>\n{TOOLS}\n</tools> <tool_call>{{'name': 'example'}}</tool_call>",
                ),
                ("human", ASK),
                ("gpt", f"<tool_call>\n{CALL}\n</tool_call>"),
                ("tool", f"<tool_response>\n{RESULT}\n</tool_response>"),
                ("gpt", REPLY),
            )
        },
    ),
]


@pytest.mark.parametrize(("shape", "row"), SAME_CHAT)
def test_every_shape_gives_the_same_samples(shape, row):
    first, second = samples_of(row)
    assert read_transcript(row).shape == shape
    assert (first.correct, second.correct) == ({"weather"}, {NO_TOOL})
    assert first.tools == second.tools == (Tool("weather", "Forecast", SCHEMA),)
    assert first.group == second.group
    assert first.key != second.key
    assert first.messages[-1] == USER
    user, assistant, tool = second.messages[-3:]
    assert (user, assistant["content"], tool["role"], tool["content"]) == (USER, "", "tool", RESULT)
    assert json.loads(assistant["tool_calls"][0]["function"]["arguments"]) == {"city": "Zürich"}


@pytest.mark.parametrize("arguments", ["""{"q": "it's 東京", "in": {"deep": [1]}}""", "{bad", ""])
def test_glaive_keeps_quoted_arguments_as_they_are(arguments):
    row = {"chat": f"""USER: Hi\nASSISTANT: <functioncall> {{"name": "find", "arguments": '{arguments}'}}"""}
    assert read_transcript(row).messages[1]["tool_calls"][0]["function"] == {"name": "find", "arguments": arguments}


def test_xlam_has_parallel_calls_flat_parameters_and_empty_answers():
    tools = json.dumps([{"name": "a", "parameters": {"type": {"type": "str", "required": True}}}, {"name": "b"}])
    row = {"query": ASK, "tools": tools, "answers": json.dumps([{"name": name, "arguments": {}} for name in "aba"])}
    (sample,) = samples_of(row)
    assert (sample.correct, read_transcript(row).calls) == ({"a", "b"}, 3)
    assert sample.tools[0].parameters["required"] == list(sample.tools[0].parameters["properties"]) == ["type"]
    assert samples_of(row | {"answers": "[]"})[0].correct == {NO_TOOL}


def test_a_row_with_a_target_is_one_sample():
    meta = {"teacher_model": "large", "group": "g", "source": "a data set"}
    row = {"messages": [USER, ANSWER, USER], "target_tool": "a", "acceptable_tools": ["b"], "meta": meta}
    (sample,) = samples_of(row)
    assert (len(sample.messages), sample.correct, sample.source, sample.group) == (3, {"a", "b"}, "large", "g")
    assert samples_of({"messages": [USER, calling("a")], "target_tool": "a"})[0].messages == [USER]


def test_the_right_tool_is_always_on_offer_and_gives_no_turn_away():
    many = [f"tool{number}" for number in range(300)]
    first, second = samples_of({"messages": [USER, ANSWER, USER, calling("tool299", "unlisted")], "tools": many})
    assert [tool.name for tool in first.tools] == [tool.name for tool in second.tools] == [*many, "unlisted"]


def test_a_query_sees_nothing_of_its_target():
    query = query_of(
        {"messages": [USER, calling("weather")], "tools": TOOLS, "target_tool": "other", "mood": [1, 0, 0, 0.5]}
    )
    assert (len(query.messages), len(query.tools), query.correct, query.mood) == (2, 1, {"other"}, (1, 0, 0, 0.5))
    assert query_of({"messages": [USER]}).correct is None


def test_labels_are_typed_and_an_absent_one_stays_absent():
    labels = {
        "stall": "false",
        "refusal": True,
        "difficulty": "Hard",
        "latency_s": "1.5",
        "cache_hit": None,
        "value": "",
    }
    (sample,) = samples_of({"messages": [USER]} | {f"target_{head}": label for head, label in labels.items()})
    assert (sample.correct, sample.labels) == (None, {"stall": 0, "refusal": 1, "difficulty": "hard", "latency_s": 1.5})


def test_reasoning_is_a_label_and_never_input():
    first, second = samples_of(
        {"system": "Hi", "messages": [USER, say("assistant", "<think>secret</think>Yes."), USER, ANSWER]}
    )
    assert (first.labels, second.labels, second.messages[2]) == ({"think": 1}, {}, ANSWER)


def test_a_saved_conversation_labels_its_last_exchange_and_scores_its_calls():
    scores = {"id-a": 0, "id-b": 0.5, "id-c": 1}
    metadata = {
        "tools": TOOLS,
        "model_source": "local",
        "last_tier": "mid",
        "thinking_used": False,
        "reflection_scores": scores,
    }
    messages = [USER, calling("a"), say("tool", [1]), USER, calling("b", "c", "d"), say("tool", "ok"), ANSWER]
    samples = samples_of({"messages": messages, "metadata": metadata})
    last = {"tier": "mid", "think": 0}
    assert [one.labels for one in samples] == [{"value": 0}, last | {"value": 0.75}, last]
    assert (samples[0].source, samples[0].tools[0].description) == ("local", "Forecast")


@pytest.mark.parametrize(("success", "label"), [("false", 0), ("FALSE", 0), (False, 0), ("0", 0), ("true", 1), (1, 1)])
def test_a_feature_outcome_labels_one_head(success, label):
    (sample,) = samples_of({"feature_text": "Add login", "model_used": "small", "success": success})
    assert (sample.correct, sample.labels, sample.source) == (None, {"feature_success": label}, "small")


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": ASK, "chosen": [calling("weather")], "rejected": [calling("other")]},
        {"prompt": ASK, "chosen": SPELLED, "rejected": '<tool_call>{"name": "other"}</tool_call>'},
        {"chosen": [USER, calling("weather")], "rejected": [USER, calling("other")]},
        {"conversations": [USER], "chosen": {"from": "function_call", "value": SPELLED}, "rejected": calling("other")},
        {
            "input": {"messages": [USER], "tools": TOOLS},
            "preferred_output": [calling("weather")],
            "non_preferred_output": [calling("other")],
        },
    ],
)
def test_a_pair_teaches_its_chosen_call(row):
    (sample,) = samples_of(row)
    assert (sample.messages, sample.correct) == ([USER], {"weather"})
    assert {tool.name for tool in sample.tools} == {"weather", "other"}


def test_escapes_inside_a_json_string_become_storable():
    row = {"messages": [USER, ANSWER], "tools": '[{"name": "a\\u0000", "description": "\\ud83d"}]'}
    assert samples_of(row)[0].tools == (Tool("a\ufffd", "\ufffd"),)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"text": "x"}, "not a conversation.*columns are: text"),
        ({"messages": [USER]}, "nothing to learn"),
        ({"messages": [USER, say("robot", "x")]}, "message 2 has the role 'robot'"),
        ({"messages": [USER, say("function_call", "{bad")]}, "message 2 has a tool call without a name"),
        ({"messages": [USER, ANSWER], "tools": "[{"}, "tools must be a JSON list"),
        ({"messages": [USER, ANSWER], "tools": [{"description": "x"}]}, "tool 1 has no name"),
        ({"messages": [USER, ANSWER], "mood": [1, 2]}, "mood must be a list of 4"),
        ({"messages": [USER, ANSWER], "target_value": [1]}, "target_value must be"),
        ({"messages": [USER, ANSWER], "target_stall": "maybe"}, "stall must be true or false"),
        ({"messages": [USER] * 5001}, "the limit is 5,000"),
        ({"feature_text": "x"}, "success must be true or false"),
    ],
)
def test_bad_rows_name_their_cause(row, cause):
    with pytest.raises(BadInput, match=cause):
        samples_of(row)


def test_a_custom_parser_comes_first(monkeypatch):
    def parse(row):
        return {"messages": [say("user", row["ask"])], "target_tool": row["did"]} if "ask" in row else None

    monkeypatch.setitem(sys.modules, "our_logs", SimpleNamespace(parse=parse))
    monkeypatch.setenv("TIEBREAK_CONVERSATION_PARSER", "our_logs:parse")
    assert samples_of({"ask": ASK, "did": "weather"})[0].correct == {"weather"}
    assert samples_of({"messages": [USER, ANSWER]})[0].correct == {NO_TOOL}
    with pytest.raises(BadInput, match="our_logs:parse raised KeyError"):
        samples_of({"ask": ASK})
    monkeypatch.setenv("TIEBREAK_CONVERSATION_PARSER", "our_logs:missing")
    with pytest.raises(BadInput, match="must be MODULE:FUNCTION"):
        samples_of({"ask": ASK})


def mutations(value, odd):
    """The value with each of its parts in turn replaced."""
    yield odd
    if isinstance(value, dict):
        yield from (value | {key: new} for key, item in value.items() for new in mutations(item, odd))
    elif isinstance(value, list):
        yield from (
            [*value[:at], new, *value[at + 1 :]] for at, item in enumerate(value) for new in mutations(item, odd)
        )


WORDS = st.sampled_from(["", "type", "name", "role", "value", "function", "tool_result", "{", "[]", "<tool_call>"])
ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
OTHER_ROWS = [
    {"chosen": [USER, calling("a")], "rejected": [USER, ANSWER], "prompt": ASK},
    {"query": ASK, "answers": [CALL], "image_paths": ["a.png"], "mood": [1, 2, 3, 4], "acceptable_tools": ["a"]},
    {"feature_text": ASK, "success": True, "ts": 5, "feature_id": 1, "model_used": "m"},
    {"id": 1, "messages": [USER, calling("a")], "metadata": {"reflection_scores": {"id-a": 1}, "last_tier": 1}},
]


@given(ODD)
@settings(max_examples=25, derandomize=True, deadline=None)
def test_a_damaged_row_is_refused_or_survives_storage(odd):
    rows = [*(row for _, row in SAME_CHAT), *OTHER_ROWS]
    for row in (damaged for whole in rows for damaged in mutations(whole, odd)):
        try:
            transcript = read_transcript(row)
        except BadInput:
            continue
        assert Transcript.loads(transcript.dumps()) == transcript
