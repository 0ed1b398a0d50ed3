from django.db import models
from django.db.models import Exists, OuterRef, Q

from annotations.models.comparisons import LABEL_LENGTH
from routing.controller.conversations.transcripts import Transcript
from tiebreak.files.models import Imported


class Conversation(Imported):
    """A `Transcript`, never changed. The columns before `body` repeat parts of it, for lists and queries."""

    key = models.CharField(max_length=32)
    shape = models.CharField(max_length=32)
    source = models.CharField("source model", max_length=LABEL_LENGTH, blank=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    opening = models.CharField(max_length=LABEL_LENGTH, blank=True)
    samples = models.PositiveIntegerField()
    calls = models.PositiveIntegerField("tool calls")
    tools = models.PositiveIntegerField("tools on offer")
    series = models.CharField(max_length=32, blank=True)
    time = models.FloatField(default=0)
    body = models.TextField()

    plural = "conversations"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="conversation_once")]
        indexes = [models.Index(fields=["project", "series", "time"], name="conversation_series")]

    def __str__(self) -> str:
        return self.opening or f"Conversation {self.pk}"

    @property
    def transcript(self) -> Transcript:
        return Transcript.loads(self.body)


def superseded() -> Q:
    """Whether a conversation has a later one in its series. Of two with the same time, the later row wins."""
    later = Q(time__gt=OuterRef("time")) | Q(pk__gt=OuterRef("pk"))
    series = Conversation.objects.filter(project=OuterRef("project"), series=OuterRef("series"))
    return ~Q(series="") & Q(Exists(series.filter(later, time__gte=OuterRef("time"))))
