from django.db import models

from tiebreak.projects.models import Project


class StoredPicture(models.Model):
    """A picture that some of a project's rows show. `tiebreak.files.pictures` keeps these in step with those rows."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=64)
    # Off while only an unfinished or a retracted import has it.
    visible = models.BooleanField(default=False)
    # Last, since SQLite reads through it to reach any later column.
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="picture_once")]

    def __str__(self) -> str:
        return self.key
