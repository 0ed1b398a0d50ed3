from django.db import models

from tiebreak.images.models import StoredPicture


class Vector(models.Model):
    """A cached encoding. It holds no text, and deleting it only costs the time to make it again."""

    # A hash of the encoder's name, its revision and the text.
    key = models.CharField(max_length=32, unique=True)
    revision = models.CharField(max_length=64, blank=True, default="")
    values = models.BinaryField()

    def __str__(self) -> str:
        return self.key


class PictureVector(models.Model):
    """A cached encoding of a picture. It reveals much of that picture, so it is deleted with it."""

    picture = models.ForeignKey(StoredPicture, models.CASCADE, related_name="+", db_index=False)
    # The encoder's name and revision.
    encoder = models.TextField()
    values = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["picture", "encoder"], name="picture_vector_once")]

    def __str__(self) -> str:
        return f"Vector of picture {self.picture_id}"
