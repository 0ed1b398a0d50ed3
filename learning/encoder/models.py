from django.db import models


class Vector(models.Model):
    """A cached encoding. It holds no text, and deleting it only costs the time to make it again."""

    # A hash of the encoder's name, its revision and the text.
    key = models.CharField(max_length=32, unique=True)
    revision = models.CharField(max_length=64, blank=True, default="")
    values = models.BinaryField()

    def __str__(self) -> str:
        return self.key
