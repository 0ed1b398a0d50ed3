"""What the controller learns from: one decision of an assistant, and everything that came before it."""

from dataclasses import dataclass, field
from typing import Any, Self

from tiebreak.chat import Message

NO_TOOL = "<no_tool>"

Labels = dict[str, float | int | str]
Mood = tuple[float, float, float, float]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    """A JSON Schema of type `object`, or empty."""


@dataclass(frozen=True)
class Sample:
    key: str
    """The same for the same decision, whenever it is read."""
    group: str
    """Samples of one group must stay on one side of a split."""
    messages: list[Message]
    """Only what came before the decision."""
    tools: tuple[Tool, ...] = ()
    """Everything on offer. It holds every correct tool."""
    correct: frozenset[str] | None = None
    """Names of the right tools; `{NO_TOOL}` for a plain answer; None if the choice is unlabelled."""
    labels: Labels = field(default_factory=dict)
    """By head name. A head without a label is absent. Yes and no are 1 and 0; a class is its name or its number."""
    source: str = ""
    """The model that made the decision."""
    mood: Mood | None = None
    image_paths: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """From its fields as decoded JSON, in which each tool is an object and each set or tuple a list."""
        restored: dict[str, Any] = {
            "tools": tuple(Tool(**tool) for tool in fields["tools"]),
            "correct": None if fields["correct"] is None else frozenset(fields["correct"]),
            "mood": fields["mood"] and tuple(fields["mood"]),
            "image_paths": tuple(fields["image_paths"]),
        }
        return cls(**fields | restored)
