from django.db import models
from django.utils import timezone

from tiebreak.db import bulk
from tiebreak.projects.models import Project


class Submission(models.Model):
    """A form that was sent, kept for a short while so that sending it again does nothing new."""

    key = models.CharField(primary_key=True, max_length=64)
    # Empty while the form is being handled. It is encrypted with a key that only the form itself gives.
    answer = models.BinaryField(default=b"")
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key


class KeyedRequest(models.Model):
    """An API request that came with an idempotency key. `tiebreak.api.idempotency` reads and writes these."""

    # Such an answer describes a job that has yet to run, so it holds no one's text.
    JOB_STARTED = 202

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64, unique=True)
    fingerprint = models.CharField(max_length=64)
    # Null while the request is being handled, and for good if it was cut short.
    status = models.PositiveSmallIntegerField(null=True)
    # Encrypted with a key that only the request itself gives.
    answer = models.BinaryField(default=b"")
    withheld = models.BooleanField(default=False)
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key


def withhold_answers(project: Project) -> None:
    """Drop the project's kept answers, and those under way: they are encrypted, so no one can search them for a text.

    The rows stay, so that a repeat still does not act.
    """
    KeyedRequest.objects.filter(project=project).exclude(status=KeyedRequest.JOB_STARTED).update(
        answer=b"", withheld=True
    )


def delete_expired_requests() -> None:
    expired = KeyedRequest.objects.filter(expires__lte=timezone.now())
    # By the index on `expires`, so that a sweep with nothing to do reads nothing.
    while ids := list(expired.order_by("expires").values_list("pk", flat=True)[: bulk.CHUNK]):
        with bulk.short_write():
            KeyedRequest.objects.filter(pk__in=bulk.listed(ids)).delete()
