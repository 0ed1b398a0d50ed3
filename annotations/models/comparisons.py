"""What is judged: prompts, responses and comparisons, with their gold answers and consensus pairs.

Each `key` is a hash of the row's content, so that a file which is imported again finds its rows.
"""

import json

from django.db import models
from django.db.models import Case, F, Q, Subquery, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from tiebreak.chat import Message, ToolDefinition
from tiebreak.files.models import Imported
from tiebreak.projects.models import Project
from tiebreak.text import shorten

LABEL_LENGTH = 200
# The columns that `response_messages` takes.
RESPONSE_PARTS = ("text", "tool_calls", "steps")
# The comparisons that are short of votes. The index `queue` holds them.
WANTS_VOTES = Q(votes__lt=F("wanted"))
# Selection gives priorities up to 2. The comparisons that a curator asks for lie within 1 above the first of these, and
# those of a `Focus` within 1 above the second. Both have the `queue_reason` REQUESTED.
REQUESTED_FIRST, IN_FOCUS, REQUESTED = 10.0, 20.0, "requested"
# Keys are hashes, so their order is a fair draw. Comparisons that are served for these reasons come in that order.
SHUFFLED, *_ = IN_DRAW_ORDER = ("shuffled", "random", REQUESTED)


class Prompt(Imported):
    """A chat so far. A vote log may give only an `external_id`, or nothing at all."""

    key = models.CharField(max_length=32, editable=False)
    # The prompt itself, or the last user turn of a chat.
    text = models.TextField(blank=True)
    # JSON; empty when the prompt is a single user turn.
    chat = models.TextField(blank=True)
    # JSON: the definitions of the tools on offer, if any are.
    tools = models.TextField(blank=True)
    # Stored by release 0.1.0, which dropped tools and reasoning; see `annotations.imports.legacy_rows`.
    predates_tools = models.BooleanField(default=False, editable=False)
    has_text = models.BooleanField(default=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    category = models.CharField(max_length=LABEL_LENGTH, blank=True)
    is_pool = models.BooleanField(default=False, editable=False, help_text="Any two of its responses may be compared.")
    # JSON, from a file of questions. It passes to the comparisons that are made of its responses.
    metadata = models.TextField(blank=True)

    plural = "prompts"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="prompt_once")]
        indexes = [
            models.Index(fields=["project", "id"], condition=Q(is_pool=True), name="pools"),
            models.Index(fields=["project", "category"], name="prompt_by_category"),
            models.Index(fields=["project"], condition=Q(predates_tools=True), name="prompt_predates_tools"),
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
    # JSON: all its messages, if there are several, or reasoning, or a refusal. The two above then summarise them.
    steps = models.TextField(blank=True)
    # JSON, from a row of one response or a scored pool. What two responses agree on passes to their comparison.
    metadata = models.TextField(blank=True)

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

    class Triage(models.TextChoices):
        """What became of a judged comparison that people had not voted on, in a project where judges settle some."""

        SETTLED = "settled"
        UNSURE = "unsure"
        # It was one of those. What is left unvoted is then no fair sample, so it is asked in the order of the draw.
        RELEASED = "released"

    key = models.CharField(max_length=32, editable=False)
    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="comparisons")
    response_a = models.ForeignKey(Response, models.CASCADE, related_name="+")
    response_b = models.ForeignKey(Response, models.CASCADE, related_name="+")
    # False where there is nothing to show: a text is missing, or a response meets itself.
    askable = models.BooleanField(default=True, editable=False)
    # Stored only because a ranking showed both its responses, so it wants no votes of its own.
    implied = models.BooleanField(default=False, editable=False)
    wanted = models.PositiveIntegerField("votes wanted", default=0)
    # Kept equal to `ledger.counted` by `annotations.demand`.
    votes = models.PositiveBigIntegerField(default=0, editable=False)
    # Above zero in the batch that selection chose, and `default_priority` elsewhere.
    priority = models.FloatField(default=0)
    queue_reason = models.CharField(max_length=LABEL_LENGTH, blank=True, editable=False)
    triage = models.CharField(max_length=8, choices=Triage, blank=True, editable=False)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    metadata = models.TextField(blank=True)

    plural = "comparisons"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="comparison_once")]
        indexes = [
            models.Index(fields=["project", "-priority", "id"], condition=WANTS_VOTES, name="queue"),
            models.Index(fields=["project", "priority"], condition=Q(priority__gt=0), name="chosen_batch"),
            models.Index(fields=["project", "triage"], condition=~Q(triage=""), name="triaged"),
        ]

    def __str__(self) -> str:
        return f"Comparison {self.pk}"


def default_priority(key: str) -> float:
    """Return a priority that shuffles the file's order. It is below zero, so those that selection chose come first."""
    return -(int(key[:8], 16) + 0.5) / 16**8


class Gold(Imported):
    """The known answer to a comparison, which is then used to check annotators and never asked for votes."""

    class Source(models.TextChoices):
        IMPORTED = "imported"
        WRITTEN = "written"
        STARTER = "starter"
        # The votes that made it gold are not scored against it.
        PROMOTED = "promoted"

    comparison = models.OneToOneField(Comparison, models.CASCADE, related_name="gold")
    direction = models.SmallIntegerField(choices=[(1, "A"), (0, "Neither"), (-1, "B")])
    explanation = models.TextField(blank=True, help_text="Shown after the answer in the qualification round.")
    source = models.CharField(max_length=16, choices=Source, default=Source.IMPORTED)
    is_active = models.BooleanField("active", default=True, help_text="Retired gold is neither served nor marked.")

    identity, plural = "comparison_id", "gold"

    class Meta:
        verbose_name = "gold comparison"
        constraints = [models.CheckConstraint(condition=models.Q(direction__range=(-1, 1)), name="gold_direction")]

    def __str__(self) -> str:
        return f"Gold for comparison {self.comparison_id}"


class PreferencePair(models.Model):
    """The consensus on a comparison that has a winner. Each refit rebuilds it from the votes.

    Comparisons of the same two texts share one pair, so that no export says both A > B and B > A.
    """

    comparison = models.OneToOneField(Comparison, models.CASCADE, primary_key=True, related_name="pair")
    project = models.ForeignKey(Project, models.CASCADE)
    chosen = models.ForeignKey(Response, models.CASCADE, related_name="+")
    rejected = models.ForeignKey(Response, models.CASCADE, related_name="+")
    margin = models.FloatField(help_text="The weighted mean preference for the chosen one, from 0 to 3.")
    probability = models.FloatField(help_text="That the chosen one is truly the better.")
    votes = models.PositiveBigIntegerField()
    model_labelled = models.BooleanField(default=False, help_text="Judges settled it, and no person voted.")

    class Meta:
        constraints = [models.CheckConstraint(condition=~models.Q(chosen=models.F("rejected")), name="pair_differs")]
        indexes = [
            models.Index(fields=["project", "comparison"], name="pairs_in_order"),
            models.Index(fields=["project"], condition=Q(model_labelled=True), name="settled_pairs"),
        ]

    def __str__(self) -> str:
        return f"Pair for comparison {self.pk}"


class Focus(models.Model):
    """While a project has one, it hands out only these two models' comparisons, and none once the test has decided."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    model_a = models.CharField(max_length=LABEL_LENGTH)
    model_b = models.CharField(max_length=LABEL_LENGTH)
    margin = models.FloatField()
    started = models.DateTimeField(default=timezone.now)
    decided = models.DateTimeField(null=True, blank=True)
    # The last verdict that webhooks were told of.
    announced = models.CharField(max_length=16, blank=True)

    def __str__(self) -> str:
        return f"{self.model_a} against {self.model_b}"


def in_focus(project: int) -> Q:
    """Match the comparisons that the project's focus allows, or all if it has none, by a range of `priority`."""
    least = Case(When(decided=None, then=IN_FOCUS), default=IN_FOCUS + 1)
    return Q(priority__gt=Coalesce(Subquery(Focus.objects.filter(project=project).values(least=least)), -1.0))


class Spending(models.Model):
    """The number of votes paid for so far, kept by `annotations.budget` while the project has a budget."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    spent = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"Spending of project {self.pk}"
