from django.db import models


class Backup(models.Model):
    """A backup file was written or restored here. It may have been moved, copied or deleted since."""

    file = models.TextField(unique=True, help_text="Its absolute path, on the host that ran the command.")
    created = models.DateTimeField(help_text="The moment of its snapshot. It holds nothing newer.")

    def __str__(self) -> str:
        return self.file
