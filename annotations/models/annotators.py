from typing import ClassVar, Self

from django.db import models

from annotations.models.comparisons import LABEL_LENGTH, Imported
from tiebreak.files.models import PublishedManager
from tiebreak.projects.models import Member


class Annotator(Imported):
    """Whoever cast votes in a project: one of its members, or a name in an imported file."""

    name = models.CharField(max_length=LABEL_LENGTH)
    member = models.OneToOneField(Member, models.SET_NULL, null=True, blank=True, editable=False)

    objects: ClassVar[PublishedManager[Self]] = PublishedManager()
    with_hidden: ClassVar[models.Manager[Self]] = models.Manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="annotator_once")]

    def __str__(self) -> str:
        return self.name
