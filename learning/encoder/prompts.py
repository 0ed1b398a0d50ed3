"""Finds the request in a long prompt, so that a document or a chat beside it does not drown it out."""

import re
from collections.abc import Callable, Sequence

from learning.encoder.encoders import Vectors, unit

# In characters. A prompt up to SHORT is all request, and so is a paragraph up to LONGEST_PARAGRAPH.
SHORT, LONGEST_PARAGRAPH, ASIDE = 1000, 2500, 120
# No more than this is searched at each end.
REACH = 8000
# The request's vector counts this many times as much as that of the rest.
REQUEST_WEIGHT = 3

# Paragraphs; failing those, lines; failing those, sentences.
BREAKS = tuple(map(re.compile, (r"(\n[ \t\r]*\n\s*)", r"(\n)", r"((?<=[.!?])\s+|(?<=[。！？]))")))
USER_TURN = re.compile(r"^(?:User|Human): ", re.M)
OTHER_TURN = re.compile(r"^(?:Assistant|System|Tool):", re.M)
# A list, an option, code, or a label such as "Answer:" completes the passage before it.
SEQUEL = re.compile(r"\s*(?:[-*•] |\(?(?:[A-Za-z]|[IVX]+|\d\d?)[.)] |```|[^\n]{0,30}:\s*\Z)")
OPEN_FENCE = re.compile(r"```\w(?!.*```)", re.S)
OPENERS = (
    "analy[sz]e|answer|calculate|can|check|classify|compare|compute|convert|could|create|debug|derive|describe|draft"
    "|edit|evaluate|explain|extract|find|fix|generate|give|help|how|identify|implement|list|make|name|please|proofread"
    "|prove|reply|respond|review|rewrite|show|solve|suggest|summari[sz]e|tell|translate|what|which|who|why|write"
)
# A question mark or a second option; or else an opening word that gives an order, or a closing colon.
QUESTION = re.compile(r"\?(?!\w)|[？؟]|^\(?[Bb][.)] ", re.M)
ASKING = re.compile(rf"{QUESTION.pattern}|\A\W*(?:{OPENERS})\b|[:：]\Z", re.I | re.M)


def request_of(prompt: str) -> str:
    """Return what a prompt asks for: all of a short one, or else the closing passage of its last user turn.

    The opening passage is taken instead where it reads as a question or an order, and the closing one does not.
    """
    if len(prompt) <= SHORT:
        return prompt
    turn = _last_user_turn(prompt).strip()
    if len(turn) <= SHORT:
        return turn or prompt[:SHORT]
    opening, closing = _outer_passage(turn[:REACH], closing=False), _outer_passage(turn[-REACH:], closing=True)
    request = opening if ASKING.search(opening) and not ASKING.search(closing) else closing
    return prompt if request == prompt.strip() else request


def ends(text: str, characters: int) -> str:
    """Return a text that fits, or else its start and its end."""
    half = characters // 2
    return text if len(text) <= characters else f"{text[:half]}\n{text[half + 1 - characters :]}"


def encode_prompts(prompts: Sequence[str], encode: Callable[[Sequence[str]], Vectors]) -> Vectors:
    """(prompts, size): the vector of each request, plus a little of that of the start and end of the rest."""
    requests = [request_of(prompt) for prompt in prompts]
    longer = [at for at, prompt in enumerate(prompts) if requests[at] != prompt]
    vectors = encode(requests)
    if longer:
        rests = [ends(prompts[at].replace(requests[at], "", 1).strip(), SHORT) for at in longer]
        vectors[longer] = unit(REQUEST_WEIGHT * vectors[longer] + encode(rests))
    return vectors


def _last_user_turn(prompt: str) -> str:
    """A chat that was written out as one text names who speaks at the start of each turn."""
    *earlier, last = USER_TURN.split(prompt)
    return OTHER_TURN.split(last)[0] if earlier else prompt


def _outer_passage(text: str, *, closing: bool) -> str:
    """Return the first or the last passage. An aside, such as "Hello" or "Be brief", brings the question beside it."""
    inwards = -1 if closing else 1
    for pattern in BREAKS:
        outer, inner = [*_passages(pattern, text)[::inwards], ""][:2]
        is_aside = len(outer) <= ASIDE and not QUESTION.search(outer) and ASKING.search(inner.rstrip())
        text = ("".join([outer, inner][::inwards]) if is_aside else outer).strip()
        if len(text) <= LONGEST_PARAGRAPH:
            break
    return text[-LONGEST_PARAGRAPH:] if closing else text[:LONGEST_PARAGRAPH]


def _passages(pattern: re.Pattern[str], text: str) -> list[str]:
    """Split a text, but not before a sequel or within fenced code. Each passage keeps the white space after it."""
    parts, passages = pattern.split(text), list[str]()
    fenced = False
    for part, gap in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if passages and (fenced or not part or SEQUEL.match(part)):
            passages[-1] += part + gap
        else:
            passages.append(part + gap)
        # A fence opens only with its language, since a bare one may close code whose start was cut off.
        fenced = "```" not in part if fenced else bool(OPEN_FENCE.search(part))
    return passages
