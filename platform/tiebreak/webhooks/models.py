from __future__ import annotations

import secrets
from urllib.parse import urlsplit

from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.encryption import EncryptedField, decrypt
from tiebreak.projects.models import Project

# What "Send a test" sends. No webhook subscribes to it.
TEST = "webhook.test"


class Event(models.TextChoices):
    STUDY_FINISHED = "study.finished", "Study finished"
    COMPARE_DECIDED = "compare.decided", "Comparison of two models decided"
    ANNOTATOR_FLAGGED = "annotator.flagged", "Annotator flagged"
    VERSION_SWAPPED = "version.swapped", "Version swapped"


class WebhookQuerySet(models.QuerySet["Webhook"]):
    def with_last_error(self) -> WebhookQuerySet:
        """Add `last_error`, from the latest attempt: empty if it went through, and None if there was none."""
        tried = Delivery.objects.filter(webhook=OuterRef("pk"), last_attempt__isnull=False).order_by("-last_attempt")
        return self.annotate(last_error=Subquery(tried.values("error")[:1]))

    def failing(self) -> WebhookQuerySet:
        return self.with_last_error().filter(Q(last_error__gt=""), is_active=True)


class Webhook(models.Model):
    """Its secrets are encrypted and not hashed, because signing needs them. Nothing shows them a second time."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    url = models.TextField("URL")
    events = models.JSONField()
    is_active = models.BooleanField("active", default=True)
    encrypted_secret = EncryptedField(editable=False)
    encrypted_previous_secret = EncryptedField(blank=True, editable=False)
    rotated = models.DateTimeField(null=True, blank=True, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)

    objects = WebhookQuerySet.as_manager()

    def __str__(self) -> str:
        # The path may be a secret of the receiver's, so it stays out of the audit log.
        return f"Webhook {self.pk} to {urlsplit(self.url).hostname}"

    @property
    def secret(self) -> str:
        return decrypt(self.encrypted_secret)


class DeliveryStatus(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def due(self) -> DeliveryQuerySet:
        return self.filter(status=DeliveryStatus.PENDING, next_attempt__lte=Now(), webhook__is_active=True)


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


class Delivery(models.Model):
    """One event on its way to one webhook. Times of attempts are by the database's clock."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    message_id = models.CharField(
        max_length=40, unique=True, default=new_message_id, help_text="The header `webhook-id` of every attempt."
    )
    event = models.CharField(max_length=40)
    payload = models.JSONField()
    status = models.CharField(max_length=16, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    next_attempt = models.DateTimeField(null=True, blank=True)
    last_attempt = models.DateTimeField(null=True, blank=True)
    response_status = models.PositiveSmallIntegerField(null=True, blank=True)
    error = models.TextField(blank=True, help_text="Why the last attempt failed.")
    created = models.DateTimeField(default=timezone.now)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [
            models.CheckConstraint(
                condition=Q(status="pending", next_attempt__isnull=False)
                | Q(status__in=["delivered", "failed"], next_attempt=None),
                name="pending_delivery_is_booked",
            )
        ]
        indexes = [
            models.Index(fields=["next_attempt"], condition=Q(status="pending"), name="pending_deliveries"),
            models.Index(fields=["webhook", "-last_attempt"], name="delivery_by_webhook"),
        ]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"


class Milestone(models.Model):
    """An event that stands for a state, such as a finished study. The row lasts as long as the state does."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    event = models.CharField(max_length=40)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "event"], name="milestone_once")]

    def __str__(self) -> str:
        return f"{self.event} in project {self.project_id}"
