"""Everything that the controller predicts besides the tool. A new head is one more line in HEADS."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tiebreak.errors import BadInput
from tiebreak.text import shorten

TOOL = "tool"
MAX_TIERS = 8
LARGEST_NUMBER = 1e12


@dataclass(frozen=True)
class Head:
    name: str
    kind: Literal["yes-no", "class", "number"]
    # A class head with none of its own takes the tiers that the data names.
    classes: tuple[str, ...] = ()
    # For numbers that span orders of magnitude.
    logarithmic: bool = False

    @property
    def outputs(self) -> int:
        return {"yes-no": 2, "class": len(self.classes) or MAX_TIERS, "number": 1}[self.kind]

    def choices(self, tiers: tuple[str, ...]) -> tuple[bool | str, ...]:
        return (False, True) if self.kind == "yes-no" else self.classes or tiers

    def read(self, label: object) -> bool | str | float | None:
        """The label in the form that predictions take, or None if this head cannot use it."""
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
