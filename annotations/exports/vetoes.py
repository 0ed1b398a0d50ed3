"""The responses that lost on a veto criterion, which no export shows as the better one."""

from collections.abc import Iterable
from functools import cached_property

import orjson

from annotations.keys import content_key
from annotations.models import CriterionPair
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from annotations.options import TaskOptions
from tiebreak.chat import response_text, transcript
from tiebreak.db import bulk
from tiebreak.projects.models import Project

# A prompt's id and a response's `text_hash`, which is the same whichever model said it.
Said = tuple[int, int]


class Vetoes:
    """Finds the losers by the consensus of the whole project, so that no filter can lift a veto."""

    def __init__(self, project: Project) -> None:
        self.project, self.names = project, TaskOptions.of(project).vetoes

    def among(self, responses: Iterable[Said]) -> set[Said]:
        """Return those that lost. Ask anew for each page, since a refit may store a pair and its veto meanwhile."""
        if not (self.names and (asked := set(responses))):
            return set()
        prompts, texts = (bulk.listed(set(column)) for column in zip(*asked, strict=True))
        lost = CriterionPair.objects.filter(
            criterion__in=self.names, rejected__prompt__in=prompts, rejected__text_hash__in=texts
        )
        return asked.intersection(lost.values_list("rejected__prompt", "rejected__text_hash"))

    def has_text(self, prompt: str, response: str) -> bool:
        """Tell whether a loser is spelled like this, for a row that has no stored response."""
        return bool(self.names) and content_key(prompt, response.strip()) in self._texts

    @cached_property
    def _texts(self) -> set[str]:
        lost = CriterionPair.objects.filter(project=self.project, criterion__in=self.names)
        columns = (f"rejected__{name}" for name in ("prompt__text", "prompt__chat", *RESPONSE_PARTS))
        return {
            content_key(
                transcript(orjson.loads(chat)) if chat else text, response_text(response_messages(*said)).strip()
            )
            for page in bulk.pages(lost, *columns)
            for _, text, chat, *said in page
        }
