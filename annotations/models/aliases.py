from django.db import models

from annotations.models.annotators import Annotator
from annotations.models.comparisons import LABEL_LENGTH, Response
from tiebreak.projects.models import Project


class Alias(models.Model):
    """A name that a model or an annotator once had. Imports read it as the name of today."""

    class Kind(models.TextChoices):
        MODEL = "model"
        ANNOTATOR = "annotator"

    project = models.ForeignKey(Project, models.CASCADE, related_name="aliases")
    kind = models.CharField(max_length=16, choices=Kind)
    old = models.CharField(max_length=LABEL_LENGTH)
    new = models.CharField(max_length=LABEL_LENGTH)
    # Another model has the old name now, so it is read as the new one only for a response that is stored under that.
    reused = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "kind", "old"], condition=models.Q(reused=False), name="alias_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.old} is now {self.new}"


def aliases_of(project: Project) -> dict[str, dict[str, str]]:
    """Return, for each kind, the old names and what each is now."""
    found: dict[str, dict[str, str]] = {kind: {} for kind in Alias.Kind.values}
    for kind, old, new in Alias.objects.filter(project=project.pk, reused=False).values_list("kind", "old", "new"):
        found[kind][old] = new
    return found


def names_in_use(project: Project) -> set[str]:
    """Return today's names of the project's models, annotators and members."""
    return {
        *Response.objects.filter(project=project).values_list("model", flat=True).distinct(),
        *Annotator.objects.filter(project=project).values_list("name", flat=True),
        *project.members.values_list("name", flat=True),
    }
