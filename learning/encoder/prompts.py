"""Finds the request in a long prompt, so that a document or a chat beside it does not drown it out."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from learning.encoder.encoders import Pin, Vectors, normalise

# In characters. A prompt up to SHORT is all request, and so is a paragraph up to LONGEST_PARAGRAPH.
SHORT, LONGEST_PARAGRAPH = 1000, 2500
# An aside is a short passage such as a greeting or "Be brief". Up to MAX_ASIDES may stand outside a request.
ASIDE, MAX_ASIDES = 200, 3
# No more than this is searched at each end.
SEARCHED = 8000
# The request's vector counts this many times as much as that of the rest.
REQUEST_WEIGHT = 3

# Paragraphs; failing those, lines; failing those, sentences.
BREAKS = tuple(map(re.compile, (r"(\n[ \t\r]*\n\s*)", r"(\n)", r"((?<=[.!?])\s+|(?<=[。！？]))")))
SPEAKER = re.compile(r"^(User|Human|Assistant|System|Tool):", re.M)
# A list, an option, code, or a label such as "Answer:" completes the passage before it.
CONTINUATION = re.compile(r"\s*(?:[-*•] |\(?(?:[A-Za-z]|[IVX]+|\d\d?)[.)] |```|[^\n]{0,30}:\s*\Z)")
OPEN_FENCE = re.compile(r"```\w(?!.*```)", re.S)
# A question mark, or a second option.
QUESTION = re.compile(r"\?(?!\w)|[？؟]|^\(?[Bb][.)] ", re.M)
IMPERATIVES = (
    "analy[sz]e|answer|calculate|check|classify|compare|compute|convert|create|debug|derive|describe|draft|edit"
    "|evaluate|explain|extract|find|fix|generate|give|help|identify|implement|list|make|name|please|proofread|prove"
    "|reply|respond|review|rewrite|show|solve|suggest|summari[sz]e|tell|translate|write|i need|i want|i'd like"
)
# At the start, or after a few words that lead up to it, as in "Now prove" or "Task: prove".
INSTRUCTION = re.compile(rf"\W*(?:[^\n]{{0,60}}[,:.>]\s)?(?:(?:now|then) )?(?:{IMPERATIVES})\b(?!:\s*\w)", re.I)


def request_of(prompt: str) -> str:
    """Return what a prompt asks for: all of a short one, or else the passage at one end of its last user turn.

    That is the closing passage, unless only the opening one asks. In doubt, a short opening is taken as well.
    """
    if len(prompt) <= SHORT:
        return prompt
    turn = _last_user_turn(prompt).strip()
    if len(turn) <= SHORT:
        return turn or prompt[:SHORT]
    opening, opening_asks = _outer_passage(turn[:SEARCHED], closing=False)
    closing, closing_asks = _outer_passage(turn[-SEARCHED:], closing=True)
    in_doubt = opening_asks if closing_asks else len(closing) > ASIDE
    request = opening if opening_asks and not closing_asks else closing
    if request is closing and in_doubt and len(opening) <= ASIDE and opening not in closing:
        request = f"{opening}\n\n{closing}"
    return prompt if request == prompt.strip() else request


def start_and_end(text: str, characters: int) -> str:
    """Return a text whole if it fits in `characters`, or else its start and its end."""
    half = characters // 2
    return text if len(text) <= characters else f"{text[:half]}\n{text[half + 1 - characters :]}"


def encode_prompts(prompts: Sequence[str], encode: Callable[[Sequence[str]], Vectors], pinned: Pin) -> Vectors:
    """Return each prompt's vector, (prompts, size). `encode` gives the vectors of `pinned`, perhaps from a cache.

    The vector is REQUEST_WEIGHT·request + rest, normalised. A pin from release 0.1.0 reads the prompt as any text.
    """
    if not pinned.reads_ends:
        return encode(prompts)
    requests = [request_of(prompt) for prompt in prompts]
    longer = [at for at, prompt in enumerate(prompts) if requests[at] != prompt]
    vectors = encode(requests)
    if longer:
        rests = [start_and_end(_without(prompts[at], requests[at]), SHORT) for at in longer]
        vectors[longer] = normalise(REQUEST_WEIGHT * vectors[longer] + encode(rests))
    return vectors


def _without(prompt: str, request: str) -> str:
    for passage in request.split("\n\n"):
        prompt = prompt.replace(passage, "", 1)
    return prompt.strip()


def _last_user_turn(prompt: str) -> str:
    """Return the last turn of a chat that is written out as one text, if it is the user's, or else the whole prompt."""
    before, *parts = SPEAKER.split(prompt)
    turns = [(speaker, text) for speaker, text in zip(parts[::2], parts[1::2], strict=True) if text.strip()]
    return turns[-1][1] if turns and not before.strip() and turns[-1][0] in ("User", "Human") else prompt


def _asks(passage: str) -> bool:
    """Tell whether a passage is an instruction or a question. Questions in a pasted chat do not count."""
    return bool(INSTRUCTION.match(passage) or (QUESTION.search(passage) and len(SPEAKER.findall(passage)) < 2))


def _outer_passage(text: str, *, closing: bool) -> tuple[str, bool]:
    """Return the first or the last passage, and whether it asks. It extends across asides to a passage that asks."""
    inwards = -1 if closing else 1
    for pattern in BREAKS:
        passages, taken = _passages(pattern, text)[::inwards], 1
        for place, (outer, inner) in enumerate(pairwise(passages[: MAX_ASIDES + 1])):
            if len(outer) > ASIDE or QUESTION.search(outer):
                break
            taken = place + 2 if _asks(inner) else taken
        text = "".join(passages[:taken][::inwards]).strip()
        asks = taken > 1 or _asks(text)
        if len(text) <= LONGEST_PARAGRAPH:
            break
    return text[-LONGEST_PARAGRAPH:] if closing else text[:LONGEST_PARAGRAPH], asks


def _passages(pattern: re.Pattern[str], text: str) -> list[str]:
    """Split a text, but not before a continuation or in fenced code. Each passage keeps the white space after it."""
    parts, passages = pattern.split(text), list[str]()
    fenced = False
    for part, gap in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if passages and (fenced or not part or CONTINUATION.match(part)):
            passages[-1] += part + gap
        else:
            passages.append(part + gap)
        # A fence opens only with its language, since a bare one may close code whose start was cut off.
        fenced = "```" not in part if fenced else bool(OPEN_FENCE.search(part))
    return passages
