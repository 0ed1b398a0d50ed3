import pytest

from support.messages import TOOL
from tiebreak import chat
from tiebreak.errors import BadInput

FUNCTION = {"name": "ferry", "arguments": '{"pier":"east"}'}
ARGUMENTS = {"pier": "east"}


@pytest.mark.parametrize(
    "spelling",
    [
        {"role": "assistant", "tool_calls": [{"name": "ferry", "args": ARGUMENTS}]},
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "ferry", "input": ARGUMENTS}]},
        {"from": "function_call", "value": '{"name": "ferry", "arguments": {"pier": "east"}}'},
        {"role": "assistant", "content": [{"type": "tool_call", "value": {"name": "ferry", "arguments": ARGUMENTS}}]},
    ],
)
def test_comparisons_and_the_controller_read_a_call_alike(spelling):
    expected = [{"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": FUNCTION}]}]
    assert chat.read_messages([spelling], "chat") == chat.read_log([spelling], "chat").messages == expected


def test_reasoning_is_kept_apart_without_its_signature():
    blocks = [
        {"type": "thinking", "thinking": "Count them.", "signature": "abc"},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "Four."},
    ]
    assert chat.read_messages([{"role": "assistant", "content": blocks}], "chat") == [
        {"role": "assistant", "content": "Four.", "reasoning_content": "Count them."}
    ]


@pytest.mark.parametrize(
    ("written", "text", "reasoning"),
    [
        ("\n<think>\nHm.\n</think>\n\nFour.", "Four.", "Hm."),
        ("<think>Cut short", "", "Cut short"),
        ("<think></think>Four.", "Four.", None),
        ("Use the <think> tag.", "Use the <think> tag.", None),
        ("One.\n\nUser: More.\n\nAssistant: <think>Hm.</think>Two.", "One.\n\nUser: More.\n\nAssistant: Two.", "Hm."),
    ],
)
def test_think_tags_are_stored_as_written_and_separated_on_demand(written, text, reasoning):
    (message,) = chat.read_messages([{"role": "assistant", "content": written}], "chat")
    apart = chat.separate_reasoning(message)
    assert (message["content"], apart["content"], apart.get("reasoning_content")) == (written, text, reasoning)


@pytest.mark.parametrize("part", [{"type": "image_url", "image_url": {"url": "a.png"}}, {"type": "input_audio"}])
def test_a_part_that_cannot_be_shown_is_refused_at_its_place(part):
    with pytest.raises(BadInput, match="prompt, message 1 has a part that is not text"):
        chat.read_messages([{"role": "user", "content": [part]}], "prompt")


def test_tools_come_out_in_openais_shape():
    function = TOOL["function"]
    anthropic = {"name": "ferry", "description": function["description"], "input_schema": function["parameters"]}
    for spelling in ([TOOL], TOOL, [function], [anthropic], chat.to_json([TOOL]), [chat.to_json(TOOL)]):
        assert chat.read_tool_definitions(spelling) == [TOOL]
    assert chat.read_tool_definitions("hammer, saw") == chat.read_tool_definitions(["hammer"]) == []
    with pytest.raises(BadInput, match="tools, entry 2 has no name"):
        chat.read_tool_definitions([TOOL, {"description": "Nameless"}])
    with pytest.raises(BadInput, match="tools must be a JSON list"):
        chat.read_tool_definitions('[{"name": ')
