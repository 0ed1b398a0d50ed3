"""A project's OpenAI-compatible endpoints, what models charge, and the columns that record a call."""

import hashlib
import json
from collections import Counter
from typing import NamedTuple

from django.db import models
from django.db.models import Q
from django.utils import timezone

from tiebreak.encryption import EncryptedField
from tiebreak.projects.models import Project

NAME_LENGTH = 200
MAX_PRICE = 10**9
CALL_COLUMNS = ("outcome", "finish_reason", "prompt_tokens", "completion_tokens", "cost", "error")


class Endpoint(models.Model):
    """A model on a server, with the system prompt and the sampling settings that it is asked with."""

    class LimitName(models.TextChoices):
        MAX_TOKENS = "max_tokens", "max_tokens"
        MAX_COMPLETION_TOKENS = "max_completion_tokens", "max_completion_tokens"

    project = models.ForeignKey(Project, models.CASCADE, related_name="endpoints")
    name = models.CharField(max_length=NAME_LENGTH, help_text="Its responses' model in this project.")
    url = models.TextField("URL")
    model = models.CharField(max_length=NAME_LENGTH, help_text="What the server calls the model.")
    encrypted_key = EncryptedField(blank=True, editable=False)
    may_be_private = models.BooleanField(default=False, editable=False, help_text="An operator gave the URL.")
    system_prompt = models.TextField(blank=True)
    parameters = models.JSONField(default=dict, blank=True)
    max_tokens = models.PositiveIntegerField(null=True, blank=True)
    limit_name = models.CharField(max_length=32, choices=LimitName, default=LimitName.MAX_TOKENS)
    concurrency = models.PositiveIntegerField(default=4)
    timeout = models.FloatField(default=600)
    # What the model can take, for the proxy to choose by.
    context_tokens = models.PositiveIntegerField(null=True, blank=True)
    takes_tools = models.BooleanField(default=True)
    takes_images = models.BooleanField(default=True)
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="endpoint_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def has_key(self) -> bool:
        return bool(self.encrypted_key)

    @property
    def price(self) -> "Price | None":
        return Price.objects.filter(project=self.project_id, model=self.name).first()

    def fingerprint(self, *more: str) -> str:
        """Hash what decides its answers. Its address, key and limits may change without making another model of it."""
        identity = json.dumps([self.model, self.system_prompt, self.parameters, *more], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]


class Usage(NamedTuple):
    """A call's tokens. The cached ones are among the prompt's, and reasoning is among the completion's."""

    prompt: int
    completion: int
    cached: int = 0


class Price(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    model = models.CharField(max_length=NAME_LENGTH)
    input = models.FloatField(help_text="USD per million tokens.")
    output = models.FloatField(help_text="USD per million tokens.")
    cached = models.FloatField(null=True, blank=True, help_text="For cached input, if that is cheaper.")

    class Meta:
        verbose_name = "model price"
        constraints = [
            models.UniqueConstraint(fields=["project", "model"], name="priced_once"),
            models.CheckConstraint(condition=Q(input__gte=0, output__gte=0), name="prices_not_negative"),
        ]

    def __str__(self) -> str:
        return self.model

    def cost(self, usage: Usage) -> float:
        cached = self.input if self.cached is None else self.cached
        fresh = usage.prompt - usage.cached
        return (fresh * self.input + usage.cached * cached + usage.completion * self.output) / 10**6


class Outcome(models.TextChoices):
    """How a call ended. The labels follow a count, as in "3 cut at the output limit"."""

    ANSWERED = "answered", "answered"
    CUT = "cut", "cut at the output limit"
    FILTERED = "filtered", "stopped by a content filter"
    EMPTY = "empty", "with no answer"
    TRUNCATED = "truncated", "whose prompt the server cut short"
    UNREADABLE = "unreadable", "with no readable verdict"
    FAILED = "failed", "failed"


def describe_outcomes(counts: Counter[str]) -> str:
    """Spell the calls that gave nothing, as in "3 cut at the output limit, 1 failed"."""
    return ", ".join(f"{counts[one]:,} {one.label}" for one in Outcome if one != Outcome.ANSWERED and counts[one])


class Call(models.Model):
    """The record of a call, by which a later run knows what has been paid for."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    outcome = models.CharField(max_length=16, choices=Outcome)
    finish_reason = models.CharField(max_length=32, blank=True)
    # These three are null where they are unknown.
    prompt_tokens = models.PositiveBigIntegerField(null=True)
    completion_tokens = models.PositiveBigIntegerField(null=True)
    cost = models.FloatField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        abstract = True
