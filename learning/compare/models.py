from django.db import models
from django.utils import timezone

from tiebreak.projects.models import Credential, Project


class ReportLink(Credential):
    """A link that shows anyone who has it the current report on two models, with no annotator's name."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="report_links")
    # The fields of a `Question`.
    question = models.JSONField()
    shows_texts = models.BooleanField(default=False, help_text="It shows prompts, responses and voters' reasons.")
    expires = models.DateTimeField()

    class Meta:
        verbose_name = "report link"

    @property
    def works(self) -> bool:
        return self.revoked is None and self.expires > timezone.now()
