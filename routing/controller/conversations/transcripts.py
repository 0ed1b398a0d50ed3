"""A chat and its decisions, held once. Its samples are views of it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from annotations.formats.rows import content_key
from routing.controller.conversations.samples import Labels, Mood, Sample, Tool
from tiebreak.chat import Message, to_json


@dataclass(frozen=True)
class Decision:
    # How many messages came before it.
    at: int
    correct: frozenset[str] | None
    labels: Labels


@dataclass
class Transcript:
    shape: str
    messages: list[Message]
    tools: tuple[Tool, ...] = ()
    decisions: list[Decision] = field(default_factory=list)
    # Each of several parallel calls counts.
    calls: int = 0
    group: str = ""
    source: str = ""
    mood: Mood | None = None
    image_paths: tuple[str, ...] = ()
    external_id: str = ""
    # Of the transcripts in one series, only that with the latest `time` counts.
    series: str = ""
    time: float = 0
    # Tools that were called but not listed.
    unlisted: int = 0

    def samples(self, key: str = "") -> Iterator[Sample]:
        key = key or content_key(self.dumps())
        for one in self.decisions:
            yield Sample(
                key=f"{key}:{one.at}",
                group=self.group,
                messages=self.messages[: one.at],
                tools=self.tools,
                correct=one.correct,
                labels=one.labels,
                source=self.source,
                mood=self.mood,
                image_paths=self.image_paths,
            )

    def dumps(self) -> str:
        decisions = [(one.at, one.correct and sorted(one.correct), one.labels) for one in self.decisions]
        tools = [(tool.name, tool.description, tool.parameters) for tool in self.tools]
        return to_json(vars(self) | {"tools": tools, "decisions": decisions})

    @classmethod
    def loads(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(
            **fields
            | {
                "tools": tuple(Tool(*tool) for tool in fields["tools"]),
                "decisions": [
                    Decision(at, names and frozenset(names), rest) for at, names, rest in fields["decisions"]
                ],
                "mood": fields["mood"] and tuple(fields["mood"]),
                "image_paths": tuple(fields["image_paths"]),
            }
        )
