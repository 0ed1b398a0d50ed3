"""Keeping votes blind: hiding models' names from annotators, and finding responses that give their model away."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from django.db.models import QuerySet

from annotations.models import Assignment, Response
from annotations.options import CollectingOptions
from tiebreak.chat import Message, separate_reasoning
from tiebreak.db import bulk

# Names, and parts of names, that are ordinary words in a response.
GENERIC = re.compile(
    "answer|assistant|base|baseline|best|big|candidate|chat|cheap|code|control|current|default|fast|first|good|human|"
    "instruct|large|left|medium|mini|model|new|old|open|original|other|ours|reference|response|right|second|slow|small|"
    "strong|system|test|text|the|third|tiny|tuned|user|weak"
)
# What comes just before a name with which a speaker introduces themselves.
INTRODUCTION = re.compile(
    r"(?:\b(?:i am|i['\u2019]m|my name is|call me|i was built on|je suis|ich bin|soy)\s+(?:an?\s+|called\s+)?"
    r"|(?:^|[.!?]\s+)as\s+|我是\s*|我叫\s*|私は\s*)[*\"'\u201c]*(?:chat)?$"
)
INTRODUCTION_LENGTH = 32


def shown_messages(messages: list[Message], assignment: Assignment) -> list[Message]:
    """Return messages as an annotator may see them: no model's name, and no reasoning unless the project shows it."""
    return blinded(messages, CollectingOptions.of(assignment.annotator.project).show_reasoning)


def blinded(messages: list[Message], show_reasoning: bool) -> list[Message]:
    shown = [separate_reasoning(message) for message in messages]
    for message in shown:
        if message["role"] == "assistant":
            # Logs put the model's name here.
            message.pop("name", None)
        if not show_reasoning:
            message.pop("reasoning_content", None)
    return shown


class _NamePatterns(NamedTuple):
    # The first distinctive word of the name, such as "llama". Every response that names the model holds it.
    family: str
    whole_name: re.Pattern[str]
    mention: re.Pattern[str]


@lru_cache(maxsize=4096)
def _name_patterns(model: str) -> _NamePatterns | None:
    name = model.rpartition("/")[2].lower()
    words = re.findall(r"[^\W_]+", name)
    distinctive = (word for word in re.findall(r"[^\W\d_]{3,}|^[a-z]{1,2}\d\b", name) if not GENERIC.fullmatch(word))
    if (family := next(distinctive, None)) is None:
        return None
    whole = r"[-_ .:]?".join(map(re.escape, words))
    mention = re.compile(rf"{re.escape(family)}(?![a-z])")
    return _NamePatterns(family, re.compile(rf"(?<![a-z\d]){whole}(?![a-z\d])"), mention)


def names_itself(model: str, text: str, prompt: str) -> bool:
    """Tell whether a response introduces itself by its model's family, or has a full name that the prompt lacks."""
    if not text or (patterns := _name_patterns(model)) is None or patterns.family not in (said := text.lower()):
        return False
    starts = [found.start() for found in patterns.mention.finditer(said)]
    if any(INTRODUCTION.search(said, max(0, start - INTRODUCTION_LENGTH), start) for start in starts):
        return True
    return bool(starts and patterns.whole_name.search(said)) and not patterns.whole_name.search(prompt.lower())


def self_naming(responses: QuerySet[Response]) -> Iterator[int]:
    """Yield the ids of those responses that name their own model."""
    for model in responses.order_by().values_list("model", flat=True).distinct():
        if patterns := _name_patterns(model):
            # SQLite ignores the case of ASCII letters only.
            suspects = responses.filter(
                model=model, text__icontains=patterns.family if patterns.family.isascii() else ""
            )
            for page in bulk.pages(suspects, "text", "prompt__text", size=500):
                yield from (pk for pk, text, prompt in page if names_itself(model, text, prompt))
