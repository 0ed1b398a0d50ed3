"""The record of each call that was made for a response."""

from collections import Counter, defaultdict

from django.db import models
from django.db.models import Count

from annotations.models import Prompt
from annotations.models.annotators import aliases_of
from annotations.models.comparisons import LABEL_LENGTH
from tiebreak.endpoints.models import Call, Outcome
from tiebreak.projects.models import Project


class Generation(Call):
    """One that gave no response stands until the same answer is asked for again."""

    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="+")
    endpoint = models.CharField(max_length=LABEL_LENGTH)
    # `Endpoint.fingerprint` at the time.
    fingerprint = models.CharField(max_length=32)
    # An id and no foreign key, so that the record is still there when a retraction is undone.
    response = models.BigIntegerField(null=True, db_index=True)
    is_repeat = models.BooleanField(default=False, help_text="An earlier sample said the very same.")

    def __str__(self) -> str:
        return f"Generation {self.pk}"


def missing_answers(project: Project) -> dict[str, Counter[str]]:
    """Count by model and outcome the calls that gave no response."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    renamed = aliases_of(project)["model"]
    missing = Generation.objects.filter(project=project, response=None).exclude(outcome=Outcome.ANSWERED)
    for name, outcome, count in missing.values_list("endpoint", "outcome").annotate(count=Count("pk")):
        found[renamed.get(name, name)][outcome] += count
    return dict(found)
