"""Annotators, their trust profiles, and the former names of annotators and models."""

from django.db import models
from django.db.models import Q

from annotations.models.comparisons import LABEL_LENGTH, Response
from tiebreak.files.models import Imported
from tiebreak.projects.models import Member, Project


class Annotator(Imported):
    """Whoever cast votes in a project: one of its members, or a name in an imported file."""

    class Kind(models.TextChoices):
        PERSON = "person"
        MODEL = "model", "Model-labelled"

    class Status(models.TextChoices):
        """Change it through `annotations.curation`."""

        ACTIVE = "active"
        TRUSTED = "trusted"  # Counts in full, whatever the trust model says.
        WATCHED = "watched"  # Gets more gold.
        SUSPENDED = "suspended"  # Gets no work; their votes stand.
        EXCLUDED = "excluded"  # Gets no work; their votes are left out of everything.

    name = models.CharField(max_length=LABEL_LENGTH)
    member = models.OneToOneField(Member, models.SET_NULL, null=True, blank=True, editable=False)
    kind = models.CharField(max_length=8, choices=Kind, default=Kind.PERSON)
    status = models.CharField(max_length=16, choices=Status, default=Status.ACTIVE)
    fixed_weight = models.FloatField(null=True, blank=True, help_text="A curator's weight, in place of the model's.")
    reviewed = models.BooleanField(default=False, help_text="A curator has decided, so nothing automatic will.")
    kind_corrected = models.BooleanField(default=False, editable=False, help_text="A curator's kind overrules files.")

    identity, plural = "name", "annotators"

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="annotator_once"),
            models.CheckConstraint(condition=Q(fixed_weight__range=(0, 1)), name="fixed_weight_in_range"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def may_vote(self) -> bool:
        return self.status not in (self.Status.SUSPENDED, self.Status.EXCLUDED)


class AnnotatorProfile(models.Model):
    """An annotator's statistics and trust, which each refit rebuilds. A rate with no data is null."""

    annotator = models.OneToOneField(Annotator, models.CASCADE, primary_key=True, related_name="profile")
    project = models.ForeignKey(Project, models.CASCADE)
    votes = models.PositiveBigIntegerField()
    compared = models.PositiveBigIntegerField(help_text="Votes on which other people had a consensus.")
    agreement = models.FloatField(null=True, help_text="With the others' consensus.")
    gold_seen = models.PositiveBigIntegerField()
    gold_rate = models.FloatField(null=True)
    repeats = models.PositiveBigIntegerField()
    consistency = models.FloatField(null=True)
    confidence = models.FloatField("mean confidence", null=True)
    seconds = models.FloatField("mean seconds", null=True)
    # Votes from "left much better" to "right much better", then "both bad".
    spread = models.JSONField()
    score = models.FloatField("quality score", null=True)
    trusted = models.BooleanField(help_text="Meets the bars for votes, score and gold.")
    vouched = models.BooleanField(default=False, help_text="Their record is good enough for quick votes to count.")
    # The probability of each kind of voter.
    kinds = models.JSONField()
    verdict = models.CharField(max_length=16, help_text="The likeliest kind, or uncertain.")
    model_weight = models.FloatField(help_text="What the trust model would give them.")
    weight = models.FloatField(help_text="What their votes get, after any decision by a curator.")
    risk = models.FloatField()
    flags = models.JSONField()
    reasons = models.JSONField()

    def __str__(self) -> str:
        return f"Profile of {self.annotator}"


# What the API and the command `annotators` show of a profile.
PROFILE_FIELDS = (
    *("votes", "weight", "flags", "reasons", "verdict", "model_weight", "risk", "score", "trusted", "agreement"),
    *("compared", "gold_seen", "gold_rate", "repeats", "consistency", "confidence", "seconds", "spread", "kinds"),
)


class Alias(models.Model):
    """A name that a model or an annotator once had. Imports read it as the current name."""

    class Kind(models.TextChoices):
        MODEL = "model"
        ANNOTATOR = "annotator"

    project = models.ForeignKey(Project, models.CASCADE, related_name="aliases")
    kind = models.CharField(max_length=16, choices=Kind)
    old = models.CharField(max_length=LABEL_LENGTH)
    new = models.CharField(max_length=LABEL_LENGTH)
    # Another model has the old name now, so imports apply this alias only to responses already stored under `new`.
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
    """Return the current names of the project's models, annotators and members."""
    return {
        *Response.objects.filter(project=project).values_list("model", flat=True).distinct(),
        *Annotator.objects.filter(project=project).values_list("name", flat=True),
        *project.members.values_list("name", flat=True),
    }
