"""The proxy's tables: the log of requests, and running totals of what was spent."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from annotations.models.comparisons import LABEL_LENGTH
from learning.versions.models import ModelVersion
from tiebreak.projects.models import Project, Token
from tiebreak.projects.text_places import Place, register

# The model that callers ask for to be routed.
ROUTED_MODEL = "tiebreak"


class How(models.TextChoices):
    """How a request's model was chosen."""

    ROUTED = "routed"
    # No version could choose.
    DEFAULT = "default"
    # The default model was asked, whatever the version chose.
    SHADOW = "shadow"
    NAMED = "named"


class Ending(models.TextChoices):
    ANSWERED = "answered"
    LEFT = "left", "Caller left"
    # After the first token, when no other model could take over.
    BROKEN = "broken", "Broke off"
    FAILED = "failed"


class LoggedRequest(models.Model):
    """One request, with no text of it. Unless it failed, a `Route` with its decision's id takes thumbs and outcomes."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    decision_id = models.CharField(max_length=32, unique=True)
    created = models.DateTimeField(default=timezone.now)
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="+", db_index=False)
    how = models.CharField(max_length=8, choices=How)
    version = models.ForeignKey(ModelVersion, models.SET_NULL, null=True, related_name="+", db_index=False)
    # The model that was asked last. `routed` is the same, but in shadow mode it is the version's choice.
    model = models.CharField(max_length=LABEL_LENGTH)
    routed = models.CharField(max_length=LABEL_LENGTH)
    ending = models.CharField(max_length=8, choices=Ending)
    prompt_tokens = models.PositiveBigIntegerField()
    completion_tokens = models.PositiveBigIntegerField()
    cached_tokens = models.PositiveBigIntegerField()
    estimated = models.BooleanField(help_text="The server gave no count of tokens.")
    cost = models.FloatField(null=True, help_text="In USD. Null without a price.")
    # The models that failed, as in "small: 503", and what those calls may have been billed.
    failures = models.TextField(blank=True)
    failed_cost = models.FloatField()
    first_token_seconds = models.FloatField(null=True)
    seconds = models.FloatField()
    duel_chance = models.FloatField(null=True, help_text="Null if the caller named the model, or left.")
    # If the answer calls a tool: the hash by which the next request of the loop finds its model.
    loop = models.CharField(max_length=32, blank=True)

    class Meta:
        verbose_name = "proxy request"
        indexes = [
            models.Index(fields=["project", "created"], name="request_by_time"),
            models.Index(fields=["loop"], condition=~Q(loop=""), name="request_in_loop"),
        ]

    def __str__(self) -> str:
        return self.decision_id


class Purpose(models.TextChoices):
    TRAFFIC = "traffic"
    DUELS = "duels"
    JUDGE = "judge"
    # Requests that could not be logged. Their cost is in TRAFFIC too.
    UNLOGGED = "unlogged"


class Spending(models.Model):
    """What one process or job spent on one day. It alone writes the row, so writing it again changes nothing."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=100, unique=True)
    spender = models.CharField(max_length=32)
    purpose = models.CharField(max_length=8, choices=Purpose)
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="+", db_index=False)
    day = models.DateField()
    calls = models.PositiveBigIntegerField(default=0)
    cost = models.FloatField()

    class Meta:
        indexes = [models.Index(fields=["day"], name="spending_by_day")]

    def __str__(self) -> str:
        return self.key


register(Place(LoggedRequest, "proxy requests", names=["model", "routed", "failures"]))
