"""What is judged. Each `key` is a hash of content; see `annotations.formats.rows`."""

import json

from django.db import models
from django.db.models import F, Q

from tiebreak.chat import Message, ToolDefinition
from tiebreak.files.models import Imported
from tiebreak.projects.models import Project
from tiebreak.text import shorten

LABEL_LENGTH = 200
# The columns that `response_messages` takes.
RESPONSE_PARTS = ("text", "tool_calls", "steps")


class Prompt(Imported):
    """A chat so far. A vote log may give only an `external_id`, or nothing at all."""

    key = models.CharField(max_length=32, editable=False)
    # The prompt itself, or the last user turn of a chat.
    text = models.TextField(blank=True)
    # JSON; empty when the prompt is a single user turn.
    chat = models.TextField(blank=True)
    # JSON: the definitions of the tools on offer, if any are.
    tools = models.TextField(blank=True)
    # Stored by a release that dropped tools and reasoning; see `annotations.formats.abridged`.
    predates_tools = models.BooleanField(default=False, editable=False)
    has_text = models.BooleanField(default=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    category = models.CharField(max_length=LABEL_LENGTH, blank=True)
    is_pool = models.BooleanField(default=False, editable=False, help_text="Any two of its responses may be compared.")

    plural = "prompts"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="prompt_once")]
        indexes = [
            models.Index(fields=["project", "id"], condition=Q(is_pool=True), name="pools"),
            models.Index(fields=["project", "category"], name="prompt_by_category"),
        ]

    def __str__(self) -> str:
        return shorten(self.text, 80) or self.external_id or "(no prompt)"

    @property
    def messages(self) -> list[Message]:
        if self.chat:
            return list(json.loads(self.chat))
        return [Message(role="user", content=self.text)] if self.has_text else []

    @property
    def tool_definitions(self) -> list[ToolDefinition]:
        return list(json.loads(self.tools or "[]"))


class Response(Imported):
    """One model's reply. An empty text is a real reply; a vote log's missing one has `has_text` off."""

    key = models.CharField(max_length=32, editable=False)
    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="responses")
    model = models.CharField(max_length=LABEL_LENGTH, blank=True)
    has_text = models.BooleanField(default=True)
    # Equal for two models that said the very same thing.
    text_hash = models.BigIntegerField(editable=False)
    length = models.PositiveIntegerField(default=0, editable=False, help_text="In characters.")
    # The texts come last: SQLite reads through them to reach any later column.
    tool_calls = models.TextField(blank=True)
    text = models.TextField(blank=True)
    # JSON: all its messages, if there are several, or reasoning, or a refusal. The two above then sum them up.
    steps = models.TextField(blank=True)

    plural = "responses"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="response_once")]
        indexes = [
            models.Index(fields=["project", "model"], name="response_by_model"),
            models.Index(fields=["project"], condition=~Q(tool_calls=""), name="response_with_tool_calls"),
            models.Index(fields=["project"], condition=~Q(steps=""), name="response_with_steps"),
        ]

    def __str__(self) -> str:
        return shorten(self.text or self.tool_calls) or ("(empty)" if self.has_text else "(no text)")

    @property
    def messages(self) -> list[Message]:
        return response_messages(self.text, self.tool_calls, self.steps)


def response_messages(text: str, tool_calls: str, steps: str) -> list[Message]:
    """Return a stored response as it was written."""
    if steps:
        return list(json.loads(steps))
    message = Message(role="assistant", content=text)
    if tool_calls:
        message["tool_calls"] = json.loads(tool_calls)
    return [message]


class Comparison(Imported):
    """Two responses to one prompt. A and B keep the order in which they first came; the key ignores order."""

    key = models.CharField(max_length=32, editable=False)
    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="comparisons")
    response_a = models.ForeignKey(Response, models.CASCADE, related_name="+")
    response_b = models.ForeignKey(Response, models.CASCADE, related_name="+")
    # False where there is nothing to show: a text is missing, or a response meets itself.
    askable = models.BooleanField(default=True, editable=False)
    wanted = models.PositiveIntegerField("votes wanted", default=0)
    # Kept equal to `ledger.counted` by `annotations.demand`.
    votes = models.PositiveBigIntegerField(default=0, editable=False)
    # Above zero in the batch that selection chose, and `resting_priority` elsewhere.
    priority = models.FloatField(default=0)
    queue_reason = models.CharField(max_length=LABEL_LENGTH, blank=True, editable=False)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    metadata = models.TextField(blank=True)

    plural = "comparisons"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="comparison_once")]
        indexes = [
            models.Index(fields=["project", "-priority", "id"], condition=Q(votes__lt=F("wanted")), name="queue"),
            models.Index(fields=["project", "priority"], condition=Q(priority__gt=0), name="chosen_batch"),
        ]

    def __str__(self) -> str:
        return f"Comparison {self.pk}"


def resting_priority(key: str) -> float:
    """A shuffle of the file's order. Below zero, so that rows still hidden queue behind the chosen ones."""
    return -(int(key[:8], 16) + 0.5) / 16**8


class Ledger(models.Model):
    """A running count of collected votes, kept by `annotations.budget` while the project has a budget."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    spent = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"Ledger of project {self.pk}"
