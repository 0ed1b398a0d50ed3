"""Rows for tests to import."""


def row(number=0, **fields):
    """A comparison of its own for each number; `fields` add a vote or replace a part."""
    return {
        "prompt": f"Question {number}?",
        "response_a": f"First answer to {number}.",
        "response_b": f"Second answer to {number}.",
        "model_a": "model-alpha",
        "model_b": "model-beta",
        **fields,
    }
