from django.db import models

from tiebreak.projects.models import Project


class StoredPicture(models.Model):
    """A picture that some of a project's rows show. `tiebreak.files.pictures` keeps these in step with those rows."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=64)
    # Off while only an unfinished or a retracted import has it.
    visible = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="picture_once")]

    def __str__(self) -> str:
        return self.key


class PictureChunk(models.Model):
    """Some of a picture's bytes. In small rows of their own, they slow neither a backup nor a change to `visible`."""

    picture = models.ForeignKey(StoredPicture, models.CASCADE, related_name="chunks", db_index=False)
    start = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["picture", "start"], name="one_picture_chunk_at_a_place")]

    def __str__(self) -> str:
        return f"Picture {self.picture_id} from byte {self.start}"
