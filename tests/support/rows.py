"""Rows for tests to import."""


def triangle(number=0):
    """Return the three comparisons among three models' responses to one prompt."""
    pairs = (("alpha", "beta"), ("alpha", "gamma"), ("beta", "gamma"))
    return [row(number, response_a=f"{a} says", response_b=f"{b} says", model_a=a, model_b=b) for a, b in pairs]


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


def swapped(fields):
    sides = {f"{part}_{a}": fields[f"{part}_{b}"] for part in ("response", "model") for a, b in ("ab", "ba")}
    return fields | sides
