"""Thumbs from production and logged model choices. Posteriors, the policy and rules' facts are rebuilt from them."""

import json

from django.db import models
from django.db.models import Q
from django.utils import timezone

from annotations.models.comparisons import LABEL_LENGTH
from tiebreak.chat import Message
from tiebreak.files.models import Imported
from tiebreak.projects.models import Project
from tiebreak.text import shorten

# DPO's β: the higher it is, the nearer a policy stays to its reference.
DEFAULT_BETA, MIN_BETA, MAX_BETA = 0.1, 0.001, 100
MAX_ACTION = 5000


class Signal(models.IntegerChoices):
    UP = 1
    NEUTRAL = 0
    DOWN = -1


class Event(Imported):
    """One thumb. Only what is derived ever changes: its categories, and what it takes from its decision."""

    key = models.CharField(max_length=32, editable=False)
    time = models.DateTimeField()
    signal = models.SmallIntegerField(choices=Signal.choices)
    intensity = models.FloatField(null=True, blank=True)
    model = models.CharField(max_length=LABEL_LENGTH, blank=True)
    # A JSON list of names, and a digest of the category definitions that produced it.
    categories = models.TextField(editable=False)
    sorted_by = models.CharField(max_length=16, editable=False)
    category = models.CharField("given category", max_length=LABEL_LENGTH, blank=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    decision_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    last_tool = models.CharField(max_length=LABEL_LENGTH, blank=True)
    # A hash of the prompt; empty unless the event has both a prompt and a response.
    prompt_key = models.CharField(max_length=32, blank=True, editable=False)
    # The texts come last: SQLite reads through them to reach any later column. The first three are JSON, or empty.
    tags = models.TextField(blank=True)
    remarks = models.TextField(blank=True)
    chat = models.TextField(blank=True)
    context = models.TextField(blank=True)
    prompt = models.TextField(blank=True)
    response = models.TextField(blank=True)

    plural = "events"

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "key"], name="event_once"),
            models.CheckConstraint(condition=Q(signal__in=(-1, 0, 1)), name="event_signal"),
        ]
        indexes = [
            models.Index(fields=["project", "id"], name="event_order"),
            models.Index(fields=["project", "decision_id"], name="event_decision"),
            models.Index(fields=["project", "prompt_key"], name="event_prompt"),
        ]

    def __str__(self) -> str:
        return f"Event {self.pk}"

    @property
    def category_names(self) -> list[str]:
        return list(json.loads(self.categories))

    @property
    def prompt_value(self) -> str | list[Message]:
        return list(json.loads(self.chat)) if self.chat else self.prompt

    @property
    def gist(self) -> str:
        """Return one line on what happened."""
        remarks = json.loads(self.remarks or "{}")
        said = [self.context or remarks.get("message"), remarks.get("whatWentWrong"), remarks.get("whatToChange")]
        return shorten(" – ".join(filter(None, said)) or remarks.get("last_action") or self.prompt, 300)


class Category(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="feedback_categories")
    name = models.CharField(max_length=LABEL_LENGTH)
    keywords = models.TextField(blank=True, help_text="One word or phrase on each line. Inflections match too.")
    tools = models.TextField(blank=True, help_text="One on each line. An event's last tool must match exactly.")
    action = models.TextField(blank=True, help_text="What this category's rule says to do, unless the rule is edited.")

    class Meta:
        verbose_name_plural = "categories"
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="category_once")]

    def __str__(self) -> str:
        return self.name


class Summary(models.Model):
    """The latest reliability report, for pages. Writers of events take turns by locking this row."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    report = models.JSONField(default=dict)
    history = models.JSONField(default=dict)
    updated = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"Feedback summary of project {self.pk}"


class Posterior(models.Model):
    """The Beta posterior of one model in one category, as of the last update. Thompson sampling reads only these."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    category = models.CharField(max_length=LABEL_LENGTH)
    model = models.CharField(max_length=LABEL_LENGTH)
    alpha = models.FloatField()
    beta = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "category", "model"], name="posterior_once")]

    def __str__(self) -> str:
        return f"{self.model} in {self.category}"


class Policy(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    beta = models.FloatField()
    # By category and model: the policy's logit minus the reference's.
    shifts = models.JSONField(default=dict)
    report = models.JSONField(default=dict)
    trained = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"DPO policy of project {self.pk}"


class Choice(models.Model):
    class Method(models.TextChoices):
        THOMPSON = "thompson"
        POLICY = "policy"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    decision_id = models.CharField(max_length=40, unique=True)
    time = models.DateTimeField(default=timezone.now)
    category = models.CharField(max_length=LABEL_LENGTH)
    model = models.CharField(max_length=LABEL_LENGTH)
    method = models.CharField(max_length=16, choices=Method.choices)
    probability = models.FloatField(help_text="The chance that this model had of being chosen.")
    probabilities = models.JSONField(help_text="That of every candidate.")
    retained_since = models.DateTimeField(
        null=True, default=timezone.now, help_text="When the task's retention period began. Null if it is not stored."
    )
    task = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["project", "retained_since"], condition=Q(retained_since__isnull=False), name="choice_retained"
            )
        ]

    def __str__(self) -> str:
        return self.decision_id


class Snapshot(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="feedback_snapshots")
    name = models.CharField(max_length=LABEL_LENGTH, blank=True)
    time = models.DateTimeField(default=timezone.now)
    report = models.JSONField()

    def __str__(self) -> str:
        return self.name or f"Snapshot {self.pk}"


class Rule(models.Model):
    """Advice for a category that keeps failing. The row stays when the failures stop, to keep an edited action."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="feedback_rules")
    category = models.CharField(max_length=LABEL_LENGTH)
    is_current = models.BooleanField(default=True, editable=False)
    confidence = models.FloatField(editable=False)
    facts = models.JSONField(editable=False)
    action = models.TextField(
        blank=True, max_length=MAX_ACTION, help_text="Leave it empty to use the category's action."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "category"], name="rule_once")]

    def __str__(self) -> str:
        return self.category
