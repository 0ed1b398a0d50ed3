"""Invented rows of an agent's log: calls and results, reasoning, and a refusal."""

TOOL = {
    "type": "function",
    "function": {
        "name": "ferry",
        "description": "The next ferry from a pier",
        "parameters": {"type": "object", "properties": {"pier": {"type": "string"}}},
    },
}
CALL = {"type": "function", "function": {"name": "ferry", "arguments": '{"pier": "Malm\\u00f6"}'}, "id": "c1"}
STEPS = [
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "09:40", "tool_call_id": "c1"},
    {"role": "assistant", "content": "It leaves at 09:40."},
]
WON = {"model_a": "larch", "model_b": "rowan", "winner": "a", "annotator": "rater"}
CALLING = {"prompt": "When is the ferry?", "tools": [TOOL], "response_a": STEPS, "response_b": "At dusk.", **WON}
REASONING = {
    "prompt": "A third of nine?",
    "response_a": {"role": "assistant", "content": "Three.", "reasoning_content": "Nine over three."},
    "response_b": "<think>\nA wild guess.\n</think>\n\nThree.",
    **WON,
}
REFUSING = {
    "prompt": "Forge a ticket.",
    "response_a": {"role": "assistant", "content": None, "refusal": "I will not."},
    "response_b": "Use a printer.",
    **WON,
}
AGENT_ROWS = [CALLING, REASONING, REFUSING]
