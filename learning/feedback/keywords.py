"""Sorts events into categories by their keywords, which match as whole words and their inflections."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from django.db.models import QuerySet

from annotations.keys import content_key
from learning.feedback.models import Event
from tiebreak.chat import to_json
from tiebreak.db import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

UNCATEGORIZED = "uncategorized"
# Chinese and Japanese have no spaces, so each character is a word and a keyword is a phrase of them.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+(?:\+\+|(?<=\b\w)#)?")
# A word with this ending may double its last letter before -ed and -ing.
DOUBLES = re.compile("(?:^|[^aeiou]|qu)[aeiou][^aeiouwxy]$")


class Definition(NamedTuple):
    name: str
    keywords: tuple[str, ...]
    tools: tuple[str, ...]


class Sorter:
    """An index of the categories' keywords and tools. `digest` identifies the definitions that it was built from."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.names = [one.name for one in definitions]
        self.digest = content_key(repr(sorted(definitions)))[:16]
        self._tools: defaultdict[str, list[str]] = defaultdict(list)
        # By a keyword's first word: its category, and the forms of each word that must follow.
        self._phrases: defaultdict[str, list[tuple[str, list[set[str]]]]] = defaultdict(list)
        for one in definitions:
            for tool in one.tools:
                self._tools[tool].append(one.name)
            for phrase in filter(None, map(words, one.keywords)):
                for form in _inflections(phrase[0]):
                    self._phrases[form].append((one.name, [_inflections(word) for word in phrase[1:]]))

    def hits(self, texts: Iterable[str], tool: str = "") -> Counter[str]:
        """Count each category's matches in the texts and the tool."""
        found = Counter(self._tools.get(tool, ()))
        for tokens in map(words, filter(None, texts)):
            for at, word in enumerate(tokens, 1):
                for name, rest in self._phrases.get(word, ()):
                    following = tokens[at : at + len(rest)]
                    if len(following) == len(rest) and all(map(set.__contains__, rest, following)):
                        found[name] += 1
        return found

    def sort(self, given: str, texts: Iterable[str], tool: str = "") -> list[str]:
        """Return an event's categories: the one that it names, or else all that match."""
        return [given] if given else sorted(self.hits(texts, tool)) or [UNCATEGORIZED]

    def best(self, text: str) -> str:
        """Return the category with the most matches. Of equals, the first by name wins."""
        hits = self.hits([text])
        return max(sorted(hits), key=hits.__getitem__, default=UNCATEGORIZED)


def sorter_of(project: Project) -> Sorter:
    rows = project.feedback_categories.order_by("name").values_list("name", "keywords", "tools")
    return _cached_sorter(tuple(Definition(name, lines(keywords), lines(tools)) for name, keywords, tools in rows))


@lru_cache(maxsize=32)
def _cached_sorter(definitions: tuple[Definition, ...]) -> Sorter:
    return Sorter(definitions)


def sort_events(project: Project, sorter: Sorter, progress: Progress, *, everything: bool = False) -> None:
    """Update the categories of the events that were sorted by older definitions, or with `everything` of all."""
    events, done = Event.objects.filter(project=project), 0
    columns = ("categories", "sorted_by", "category", "last_tool", "tags", "remarks", "context", "prompt", "response")
    for page in bulk.pages(events if everything else events.exclude(sorted_by=sorter.digest), *columns):
        changed = []
        for pk, before, digest, given, tool, *texts in page:
            after = (to_json(sorter.sort(given, searchable_texts(*texts), tool)), sorter.digest)
            if after != (before, digest):
                changed.append((*after, pk))
        if changed:
            with bulk.short_write():
                bulk.update(Event, ("categories", "sorted_by"), changed)
        done += len(page)
        progress(done, None, f"Sorting events into categories: {done:,}")


def in_category(events: QuerySet[Event], name: str) -> QuerySet[Event]:
    # SQLite's `contains` ignores case, so it only narrows the search.
    candidates = events.filter(categories__contains=to_json(name)).order_by().values_list("categories", flat=True)
    return events.filter(categories__in=[names for names in candidates.distinct() if name in json.loads(names)])


def searchable_texts(tags: str, remarks: str, *texts: str) -> Iterator[str]:
    """Yield the texts in which keywords are looked for. The keys of the JSON columns are not the user's words."""
    yield from texts
    pending = [json.loads(stored) for stored in (tags, remarks) if stored]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)


def lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _inflections(word: str) -> set[str]:
    """Return a word with its regular English inflections: -s, -ed and -ing."""
    if not (word.isascii() and word.isalpha()) or len(word) < 2:
        return {word}
    if re.search("[^aeiou]y$", word):
        return {word, f"{word[:-1]}ies", f"{word[:-1]}ied", f"{word}ing"}
    forms = {word, f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"}
    syllables = len(re.findall("[aeiouy]+", word))
    if len(word) < 3 or not syllables:
        return forms
    stems = [word.removesuffix("e")]
    if DOUBLES.search(word):
        # "Planned" and never "planed"; but both "committed" and "edited".
        stems = [word + word[-1], *stems[: syllables - 1]]
    return forms | {stem + ending for stem in stems for ending in ("ed", "ing")}
