"""Defines a sample, which is one decision of an agent with all that came before it, and the heads that it may label.

A head is something that the controller predicts besides the tool. A new head is one more line in `HEADS`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, Self, TypeVar

from tiebreak.chat import Message
from tiebreak.errors import BadInput
from tiebreak.text import shorten

T = TypeVar("T")
Labels = dict[str, float | int | str]
Mood = tuple[float, float, float, float]
# The name of the choice of tool among the heads, and the answer when no tool is to be called.
TOOL, NO_TOOL = "tool", "<no_tool>"
MAX_TIERS = 8
LARGEST_NUMBER = 10**12


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)  # A JSON Schema of type `object`, or empty.


@dataclass(frozen=True)
class Sample:
    key: str  # The same for the same decision, whenever it is read.
    group: str  # Samples of one group must stay on one side of a split.
    messages: list[Message]  # Only what came before the decision.
    tools: tuple[Tool, ...] = ()  # Everything on offer, which includes every correct tool.
    correct: frozenset[str] | None = None  # The right tools' names; {NO_TOOL} for a plain answer; None if unlabelled.
    # By head name. A head without a label is absent. Yes and no are 1 and 0; a class is its name or its number.
    labels: Labels = field(default_factory=dict)
    source: str = ""  # The model that made the decision.
    mood: Mood | None = None
    image_paths: tuple[str, ...] = ()  # Pictures that were only listed. Those that were read are in `messages`.

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Build a sample from decoded JSON, in which each tool is an object and each set or tuple a list."""
        restored: dict[str, Any] = {
            "tools": tuple(Tool(**tool) for tool in fields["tools"]),
            "correct": None if fields["correct"] is None else frozenset(fields["correct"]),
            "mood": fields["mood"] and tuple(fields["mood"]),
            "image_paths": tuple(fields["image_paths"]),
        }
        return cls(**fields | restored)


@dataclass(frozen=True)
class Head:
    name: str
    kind: Literal["yes-no", "class", "number"]
    classes: tuple[str, ...] = ()  # A class head without any takes the tiers that the data names.
    logarithmic: bool = False  # For numbers that span orders of magnitude.

    @property
    def outputs(self) -> int:
        return {"yes-no": 2, "class": len(self.classes) or MAX_TIERS, "number": 1}[self.kind]

    def choices(self, tiers: tuple[str, ...]) -> tuple[bool | str, ...]:
        return (False, True) if self.kind == "yes-no" else self.classes or tiers

    def read(self, label: object) -> bool | str | float | None:
        """Return the label in the form that predictions take, or None if this head cannot use it."""
        if isinstance(label, str):
            return label if self.kind == "class" and label and label in (self.classes or (label,)) else None
        if not isinstance(label, int | float) or not abs(label) <= LARGEST_NUMBER:
            return None
        if self.kind == "number":
            return None if self.logarithmic and label < 0 else float(label)
        if self.kind == "class" and not self.classes:
            return f"{label:g}"
        choices = self.choices(())
        return choices[int(label)] if label in range(len(choices)) else None

    def to_scale(self, number: float) -> float:
        return math.log1p(number) if self.logarithmic else number

    def from_scale(self, number: float) -> float:
        return math.expm1(min(max(number, 0), math.log(LARGEST_NUMBER))) if self.logarithmic else number


HEADS = (
    Head("tier", "class"),
    Head("think", "yes-no"),
    Head("value", "number"),
    Head("memory_write", "yes-no"),
    Head("cache_hit", "yes-no"),
    Head("permission", "yes-no"),
    Head("refusal", "yes-no"),
    Head("code_response", "yes-no"),
    Head("stall", "yes-no"),
    Head("stop_iter", "yes-no"),
    Head("compaction", "yes-no"),
    Head("subagent_spawn", "yes-no"),
    Head("feature_success", "yes-no"),
    Head("difficulty", "class", ("easy", "medium", "hard")),
    Head("latency_s", "number", logarithmic=True),
    Head("token_budget", "number", logarithmic=True),
    Head("reward_model", "number"),
    Head("mood_pred", "number"),
)
BY_NAME = {head.name: head for head in HEADS}


def check_labels(labels: Mapping[str, object]) -> None:
    for name, label in labels.items():
        if name not in BY_NAME:
            raise BadInput(f"There is no head named {shorten(name, 40)!r}. The heads are {', '.join(BY_NAME)}.")
        head = BY_NAME[name]
        if head.read(label) is None:
            wanted = {
                "yes-no": "true or false",
                "class": f"one of {', '.join(head.classes)}, or its number from 0" if head.classes else "a name",
                "number": f"a number from {0 if head.logarithmic else -LARGEST_NUMBER:g} to {LARGEST_NUMBER:g}",
            }[head.kind]
            raise BadInput(f"The label for {name} must be {wanted}, not {shorten(repr(label), 40)}.")


def chunked(items: Iterable[T], size: int = 256) -> Iterator[list[T]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk
