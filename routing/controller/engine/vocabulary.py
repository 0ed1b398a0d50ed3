"""The tools, source models and tiers that a version knows by name. Each version's lists extend the last one's."""

from dataclasses import dataclass
from functools import cached_property

from routing.controller.conversations.samples import Sample
from routing.controller.engine.heads import BY_NAME, MAX_TIERS

UNKNOWN = 0
MAX_TOOLS = 16384
MAX_SOURCES = 16


@dataclass(frozen=True)
class Vocabulary:
    tools: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()

    @cached_property
    def _tool_ids(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.tools, 1)}

    def tool_id(self, name: str) -> int:
        return self._tool_ids.get(name, UNKNOWN)

    def source_id(self, name: str) -> int:
        return self.sources.index(name) + 1 if name in self.sources else UNKNOWN


class Growing:
    def __init__(self, start: Vocabulary) -> None:
        self.tools, self.sources, self.tiers = (dict.fromkeys(one) for one in (start.tools, start.sources, start.tiers))

    def add(self, sample: Sample) -> None:
        for tool in sample.tools:
            _append(self.tools, tool.name, MAX_TOOLS)
        _append(self.sources, sample.source, MAX_SOURCES)
        _append(self.tiers, str(BY_NAME["tier"].read(sample.labels.get("tier")) or ""), MAX_TIERS)

    def frozen(self) -> Vocabulary:
        return Vocabulary(tuple(self.tools), tuple(self.sources), tuple(self.tiers))


def _append(names: dict[str, None], name: str, limit: int) -> None:
    if name and len(names) < limit:
        names.setdefault(name)
