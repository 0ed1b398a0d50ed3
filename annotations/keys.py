"""The keys of prompts, responses and comparisons: hashes of their content. They are stored, so they cannot change."""

import hashlib


def content_key(*parts: str) -> str:
    # Stored text never holds NUL, so it cannot be mistaken for the separator.
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def prompt_key(text: str | None, turns: str, external_id: str, tools: str = "") -> str:
    if text is None:
        return content_key("id", external_id)
    return content_key("text", text, turns, tools) if tools else content_key("text", text, turns)


def response_keys(prompt: str, model: str, text: str | None, calls: str, steps: str = "") -> tuple[str, int]:
    """Return a response's key, and a hash of what it says that is the same whichever model said it."""
    if steps:
        # They hold the text and the calls too.
        text, calls = "", steps
    # Without a text, the model's name is all that tells two responses apart.
    said = content_key("model", model) if text is None else content_key("text", text, calls)
    # Outer white space cannot be seen on a page, so it makes no second text.
    gist = said if text is None or text == text.strip() else content_key("text", text.strip(), calls)
    return content_key(prompt, model, said), int(gist[:15], 16)


def comparison_key(first: str, second: str) -> str:
    return content_key(*sorted((first, second)))
