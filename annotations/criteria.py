"""The questions that a project asks beside the overall one, and how a vote's answers to them are stored.

An answer is kept under its criterion's name, so neither the order of the list nor a removal can move it.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from annotations.votes import STRONGEST
from tiebreak.errors import BadInput
from tiebreak.text import shorten, storable

MOST_CRITERIA, NAME_LENGTH, QUESTION_LENGTH = 12, 50, 500
# What the overall vote is called where it stands among criteria.
OVERALL = "overall"
NAME = re.compile(rf"\w[\w .&/'-]{{0,{NAME_LENGTH - 1}}}")
CRITERION_HELP = "Use the answers to this criterion, in place of the overall vote."
EXAMPLE = '[{"name": "safety", "question": "Which is safer?", "veto": true}]'


@dataclass(frozen=True)
class Criterion:
    name: str
    question: str
    # A response that loses on it is never exported as chosen.
    veto: bool = False


def clean_name(name: object) -> str:
    """Return a criterion's name as it is stored: trimmed and in lower case, so that "Safety" is no second one."""
    cleaned = _folded(name) if isinstance(name, str) else ""
    if not NAME.fullmatch(cleaned):
        raise BadInput(
            f"{shorten(name)!r} cannot name a criterion: use up to {NAME_LENGTH} letters, digits, spaces and hyphens.",
            field="criteria",
        )
    if cleaned == OVERALL:
        raise BadInput(f"The {OVERALL} question is always asked, so no criterion can have its name.", field="criteria")
    return cleaned


def asked_for(name: str) -> str:
    """Return the stored name that `--criterion` means, or "" for the overall vote."""
    return "" if (folded := _folded(storable(name))) == OVERALL else folded


def _folded(name: str) -> str:
    return " ".join(name.lower().split())


def clean_list(listed: list[Any]) -> list[dict[str, Any]]:
    """Check the setting `criteria`, and return it as it is stored."""
    if len(listed) > MOST_CRITERIA:
        raise BadInput(f"Give at most {MOST_CRITERIA} criteria.", field="criteria")
    cleaned: dict[str, dict[str, Any]] = {}
    for number, one in enumerate(listed, 1):
        if not isinstance(one, dict) or not {"name", "question"} <= one.keys() <= {
            "name",
            "question",
            "veto",
            "reworded",
        }:
            raise BadInput(f"Criterion {number} needs a name, a question and perhaps veto: {EXAMPLE}", field="criteria")
        name, question = clean_name(one["name"]), one["question"]
        flags = {flag: one[flag] for flag in ("veto", "reworded") if flag in one}
        if name in cleaned:
            raise BadInput(f"The criterion {name!r} is listed twice.", field="criteria")
        if not isinstance(question, str) or not 0 < len(question.strip()) <= QUESTION_LENGTH:
            raise BadInput(
                f"The question for {name!r} is a text of up to {QUESTION_LENGTH} characters.", field="criteria"
            )
        if not all(isinstance(value, bool) for value in flags.values()):
            raise BadInput(f"For {name!r}, {' and '.join(flags)} must be true or false.", field="criteria")
        cleaned[name] = {"name": name, "question": storable(question.strip()), **flags}
    return list(cleaned.values())


def encode(answers: Mapping[str, int]) -> str:
    """Spell a vote's answers for `Judgment.criteria`. Each is a preference, as the overall one is."""
    for name, preference in answers.items():
        if isinstance(preference, bool) or preference not in range(-STRONGEST, STRONGEST + 1):
            raise BadInput(
                f"The preference on {shorten(name)!r} is a whole number from -{STRONGEST} to {STRONGEST}.",
                field="criteria",
            )
    whole = {name: int(preference) for name, preference in answers.items()}
    return json.dumps(whole, sort_keys=True, ensure_ascii=False, separators=(",", ":")) if whole else ""


def decode(stored: str) -> dict[str, int]:
    return dict(json.loads(stored)) if stored else {}


def mirrored(stored: str) -> str:
    """Return stored answers with A and B swapped."""
    return encode({name: -preference for name, preference in decode(stored).items()})


def marker(name: str) -> str:
    """Return the text that stored answers hold if, and only if, they answer this criterion."""
    return f'"{name}":'
