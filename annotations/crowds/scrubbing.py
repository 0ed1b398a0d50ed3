"""Replacing someone's names in stored text and JSON."""

import re
from collections.abc import Iterable
from typing import Any

# Under these keys are settings and states, which a name can only equal by chance.
NOT_NAMES = ("changes", "before", "after")


class Scrubber:
    def __init__(self, names: Iterable[str], alias: str) -> None:
        self.names, self.alias = set(filter(None, names)), alias
        # Inside a sentence, a name such as "7" or "a" is more likely a number or a word.
        telling = [name for name in self.names if len(name) > (5 if name.isdecimal() else 2)]
        choices = "|".join(map(re.escape, sorted(telling, key=len, reverse=True)))
        self.words = re.compile(rf"(?<![\w-])(?:{choices})(?![\w-])", re.IGNORECASE) if telling else None

    def text(self, text: str) -> str:
        if text in self.names:
            return self.alias
        return self.words.sub(self.alias, text) if self.words else text

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key in NOT_NAMES else self.json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
