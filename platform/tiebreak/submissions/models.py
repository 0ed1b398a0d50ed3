from django.db import models


class Submission(models.Model):
    """A form that was sent, kept for a short while so that sending it again does nothing new."""

    key = models.CharField(primary_key=True, max_length=64)
    # Empty while the form is being handled. It is encrypted with a key that only the form itself gives.
    answer = models.BinaryField(default=b"")
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key
