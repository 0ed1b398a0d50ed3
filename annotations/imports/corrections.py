"""Applies curators' corrections to the rows that an import brings: erasures, today's names and today's kinds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from annotations import text_places, vocabulary
from annotations.formats import spellings
from annotations.formats.rows import Row
from annotations.models import Alias, Annotator, Prompt, Response
from annotations.models.annotators import aliases_of, names_in_use
from tiebreak.errors import Conflict
from tiebreak.files.erased_texts import Erasures
from tiebreak.files.kinds import CLEANED, StoredRow
from tiebreak.files.models import Erasure
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Needle, Place
from tiebreak.text import shorten


class Corrections:
    def __init__(self, project: Project, erasures: Erasures, notes: Counter[str]) -> None:
        self.project, self.erasures, self.notes = project, erasures, notes
        self.aliases = aliases_of(project)
        corrected = Annotator.objects.filter(project=project.pk, kind_corrected=True)
        self.kinds = dict(corrected.values_list("name", "kind"))
        # Today's name for each kind and name that a row has given.
        self.names: dict[tuple[str, str], str] = {}
        annotators = Annotator.objects.filter(project=project.pk).values_list("name", flat=True)
        self.models = self._spellings(Alias.Kind.MODEL, vocabulary.model_names(project) if project.pk else ())
        self.annotators = self._spellings(Alias.Kind.ANNOTATOR, annotators)
        self.prompts = spellings.Prompts()

    def apply(self, row: Row) -> None:
        """Change the row in place. One that an erasure would have deleted is left with no `pairs`."""
        for erasure, needle in self.erasures.found_in(lambda: _texts(row)):
            self._erase(row, erasure, needle)
            if not row.pairs:
                return
        if spellings.respell_names(row, self.models.of, self.annotators.of):
            self.notes[spellings.RESPELLED_NAME] += 1
        if not (self.erasures or self.kinds or any(self.aliases.values())):
            return
        names = ((one.model, self._name(Alias.Kind.MODEL, one.model)) for one in row.responses)
        if models := {old: new for old, new in names if old != new}:
            for old, new in models.items():
                self.notes[f"The model {shorten(old)!r} is now called {shorten(new)!r}"] += 1
            row.rename_models(models)
        if (vote := row.vote) and vote.annotator:
            if (new := self._name(Alias.Kind.ANNOTATOR, vote.annotator)) != vote.annotator:
                self.notes["Annotators who have been renamed were read under their new names"] += 1
                vote.annotator = new
            vote.annotator_kind = self.kinds.get(vote.annotator, vote.annotator_kind)

    def join_prompts(self, rows: Sequence[Row]) -> None:
        """Read a prompt that is stored or has come before, in another spelling, as that one."""
        if joined := self.prompts.respell(rows, lambda keys: Prompt.ids_by_identity(self.project, keys)):
            self.notes[spellings.RESPELLED_PROMPT] += joined

    def near_names(self) -> list[str]:
        """Give the notes on the rows' names that are nearly the same as others."""
        notes = spellings.near_note("models", self.models.near())
        # A report is kept, and outlasts anonymising, so it names no annotator.
        if groups := self.annotators.near():
            count = sum(map(len, groups))
            notes.append(f"{count:,} annotators' names differ only in case or punctuation, and are counted apart.")
        return [f"{note} If they are the same, merge them by renaming one." for note in notes]

    def follow_reused_names(self, rows: Sequence[Row]) -> None:
        """Where a name has passed to another model, give a response that the project has to the model that wrote it."""
        if not self._former_owners:
            return
        candidates = [
            (row, one, {one.keys_as(row.prompt.key, name)[0]: name for name in (one.model, *owners)})
            for row in rows
            for one in row.responses
            if one.has_text and (owners := self._former_owners.get(one.given_model))
        ]
        stored = Response.ids_by_identity(self.project, {key for *_, names in candidates for key in names})
        for row, one, names in candidates:
            if (name := next((names[key] for key in names if key in stored), one.model)) != one.model:
                self.notes[f"Responses by {shorten(one.given_model)!r} are stored under {shorten(name)!r}"] += 1
                one.model = name
                row.rekey()

    @cached_property
    def _former_owners(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for old, new in Alias.objects.filter(project=self.project.pk, reused=True).values_list("old", "new"):
            found[old].append(new)
        return found

    def confirm(self, project: Project) -> None:
        """Raise `Conflict` if a correction got in between the check of the files and their turn."""
        if self.aliases != aliases_of(project) or self.erasures.stored != Erasures(project).stored:
            raise Conflict("Nothing was imported: a name or a text was changed meanwhile. Import the file again.")

    def _spellings(self, kind: str, in_use: Iterable[str]) -> spellings.Names:
        return spellings.Names({name: name for name in in_use} | self.aliases[kind], keeps=self._is_erased)

    def _name(self, kind: str, given: str) -> str:
        if (kind, given) not in self.names:
            name, aliases = given, self.aliases[kind]
            if name not in aliases and self._is_erased(name) and name not in self._in_use:
                name = self.erasures.pseudonym(name)
            self.names[kind, given] = aliases.get(name, name)
        return self.names[kind, given]

    def _is_erased(self, name: str) -> bool:
        return any(erasure.scope == Erasure.Scope.TEXT for erasure, _ in self.erasures.found_in(lambda: [name]))

    @cached_property
    def _in_use(self) -> set[str]:
        return names_in_use(self.project)

    def _erase(self, row: Row, erasure: Erasure, needle: Needle) -> None:
        removes = erasure.replacement is None
        if erasure.scope == Erasure.Scope.PROMPT:
            if needle.line != row.prompt.key:
                return
            changes: list[tuple[Place, Any, StoredRow]] = [
                (text_places.PROMPTS, row.prompt, {"text": needle.replacement, "chat": "", "tools": ""})
            ]
        else:
            parts = (one for one in _parts(row) if erasure.scope == Erasure.Scope.TEXT or not one[0].content)
            changes = [(place, part, new) for place, part in parts if (new := place.changes(needle, vars(part)))]
        for place, part, new in changes:
            if removes and place.is_content(new):
                row.leave_out(row.responses if part is row.prompt else [part])
            else:
                vars(part).update(new)
        if changes and row.pairs:
            self.notes[CLEANED] += 1
            row.rekey()


def _parts(row: Row) -> Iterator[tuple[Place, Any]]:
    """Yield the parts of a row, each with the place whose columns it has."""
    yield text_places.PROMPTS, row.prompt
    yield from ((text_places.RESPONSES, one) for one in row.responses)
    yield text_places.PROMPT_METADATA, row.prompt
    yield from ((text_places.RESPONSE_METADATA, one) for one in row.responses)
    yield text_places.COMPARISONS, row
    if row.vote:
        yield text_places.VOTES, row.vote
    if row.gold:
        yield text_places.GOLD, row.gold


def _texts(row: Row) -> list[Any]:
    return [row.prompt.key, *(vars(part).get(name) for place, part in _parts(row) for name in place.columns)]
