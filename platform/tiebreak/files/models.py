from typing import Any, TypeVar

from django.db import models
from django.utils import timezone

from tiebreak.projects.models import NAME_LENGTH, Project

M = TypeVar("M", bound=models.Model)


class Import(models.Model):
    """One run of `import`. Its rows are written in many transactions and stay hidden until `published` is set."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="imports")
    kind = models.CharField(max_length=32)
    files = models.TextField()
    actor = models.CharField(max_length=NAME_LENGTH)
    report = models.JSONField(default=dict)
    created = models.DateTimeField(default=timezone.now)
    published = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["project"], condition=models.Q(published=None), name="import_unpublished")]

    def __str__(self) -> str:
        return self.files


class StoredFile(models.Model):
    """A file of `tiebreak.files.storage.DatabaseStorage`."""

    name = models.CharField(max_length=255, unique=True)
    size = models.BigIntegerField()
    created = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class StoredChunk(models.Model):
    file = models.ForeignKey(StoredFile, models.CASCADE, related_name="chunks", db_index=False)
    start = models.BigIntegerField(help_text="The place of its first byte in the file.")
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "start"], name="one_chunk_at_a_place")]

    def __str__(self) -> str:
        return f"File {self.file_id} from byte {self.start}"


class PublishedManager(models.Manager[M]):
    """Hides the rows of imports that are under way or were killed."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().exclude(batch__in=Import.objects.filter(published=None))


def batch_field() -> Any:
    """The import that brought a row, if one did."""
    return models.ForeignKey(Import, models.PROTECT, null=True, blank=True, editable=False, related_name="+")
