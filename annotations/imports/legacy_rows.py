"""Finds a row that release 0.1.0 stored without its tools, reasoning, models or scores, so that it counts once."""

import json
from collections import Counter
from copy import deepcopy
from functools import cached_property

from django.db.models import QuerySet

from annotations.formats.rows import Row, chat_columns, response_columns
from annotations.models import Judgment, Prompt, Response
from annotations.votes import STRONGEST
from tiebreak import chat
from tiebreak.projects.models import Project

STAYS = "The project has these {} from a release that {}, and they stay so. To add those, retract that import first"
NOTE = STAYS.format("responses", "kept no tools or reasoning")
UNNAMED = STAYS.format("responses", "did not read their models' names")
UNGRADED = STAYS.format("votes", "did not read their scores")


class AbridgedRows:
    def __init__(self, project: Project, notes: Counter[str]) -> None:
        self.project, self.notes = project, notes
        # Whether the file in hand may name its models in a way which that release did not read.
        self.names_are_new = False
        # Whether it grades its votes by scores, which that release did not read either.
        self.grades_are_new = False

    def as_stored(self, row: Row) -> Row:
        """Return the row with as little as the project has of it, or else the row itself."""
        if not self._has_old_prompts:
            return row
        row = self._without_additions(row)
        if self.grades_are_new and row.vote and self._first_votes.filter(comparison__key=row.pair).exists():
            row.vote.preference, row.vote.graded = STRONGEST, False
            self.notes[UNGRADED] += 1
        return self._without_names(row) if self.names_are_new and any(one.model for one in row.responses) else row

    def _without_names(self, row: Row) -> Row:
        unnamed = deepcopy(row)
        unnamed.rename_models({one.model: "" for one in row.responses})
        keys = {one.key for one in (*row.responses, *unnamed.responses)}
        stored = Response.objects.filter(project=self.project, key__in=keys, prompt__predates_tools=True)
        if set(stored.values_list("key", flat=True)) != {one.key for one in unnamed.responses}:
            return row
        self.notes[UNNAMED] += 1
        return unnamed

    def _without_additions(self, row: Row) -> Row:
        added = '"reasoning_content":' in row.prompt.chat or '"refusal":' in row.prompt.chat
        if not (added or row.prompt.tools or any(one.steps for one in row.responses)):
            return row
        plain = _abridge(row)
        texts = {one.text_hash for one in plain.responses}
        stored = Response.objects.filter(
            prompt__project=self.project, prompt__key=plain.prompt.key, prompt__predates_tools=True
        )
        if not texts <= set(stored.values_list("text_hash", flat=True)):
            return row
        self.notes[NOTE] += 1
        return plain

    @cached_property
    def _first_votes(self) -> QuerySet[Judgment]:
        # That release recorded no digests.
        imports = [pk for pk, digests in self.project.imports.values_list("pk", "digests") if not digests]
        return Judgment.objects.filter(comparison__project=self.project, batch__in=imports, graded=False)

    @cached_property
    def _has_old_prompts(self) -> bool:
        return Prompt.objects.filter(project=self.project.pk, predates_tools=True).exists()


def _abridge(row: Row) -> Row:
    plain = deepcopy(row)
    plain.prompt.tools = ""
    if plain.prompt.chat:
        plain.prompt.text, plain.prompt.chat = chat_columns([*map(chat.bare, json.loads(plain.prompt.chat))])
    for one in plain.responses:
        if one.steps:
            messages = [*map(chat.bare, json.loads(one.steps))]
            joined = [chat.Message(role="assistant", content=chat.response_text(messages))]
            one.text, one.tool_calls, one.steps = response_columns(joined if messages[1:] else messages)
    plain.rekey()
    return plain
