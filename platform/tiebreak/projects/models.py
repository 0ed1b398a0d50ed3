from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

NAME_LENGTH = 150
# The longest subject that OpenID Connect allows.
SUBJECT_LENGTH = 255
# Starts the slug of a project whose deletion has begun. Nobody can name or list such a project.
BEING_DELETED = "~"
MAX_BUDGET = 10**9
BUDGET_HELP = "The most USD that it may spend through the proxy in a calendar month."


class ProjectManager(models.Manager["Project"]):
    def get_queryset(self) -> models.QuerySet["Project"]:
        return super().get_queryset().exclude(slug__startswith=BEING_DELETED)


class Project(models.Model):
    """One study. Read its `settings` through the groups in `options.py`, which supply the defaults."""

    slug = models.SlugField(max_length=64, unique=True, help_text="Its name in commands and URLs.")
    name = models.CharField(max_length=NAME_LENGTH)
    guidelines = models.TextField(blank=True, help_text="What annotators should look for, in Markdown.")
    settings = models.JSONField(default=dict, blank=True, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)

    objects = ProjectManager()

    def __str__(self) -> str:
        return self.name


class Role(models.TextChoices):
    CURATOR = "curator"
    ANNOTATOR = "annotator"
    SERVICE = "service"
    VIEWER = "viewer"


# Those who vote, and whom an invite link can bring. The other roles only use tokens.
VOTING_ROLES = (Role.CURATOR, Role.ANNOTATOR)


class Member(models.Model):
    """Someone, or something, with a role in a project. One who only uses tokens has no user."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="members")
    name = models.CharField(max_length=NAME_LENGTH)
    role = models.CharField(max_length=16, choices=Role)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="memberships"
    )
    is_active = models.BooleanField("active", default=True, help_text="Switch off to end their access, tokens too.")
    # Set while the groups at the provider of single sign-on decide the role, and not a curator.
    from_groups = models.BooleanField(default=False, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="member_name_once"),
            models.UniqueConstraint(fields=["project", "user"], name="member_user_once"),
            models.CheckConstraint(condition=models.Q(role__in=Role.values), name="member_role_known"),
        ]

    def __str__(self) -> str:
        return self.name


class Identity(models.Model):
    """The person at the provider of single sign-on who owns an account.

    Unlinking empties `issuer` and `subject`. The row stays, so that no personal link ever opens the account.
    """

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    issuer = models.TextField(blank=True)
    subject = models.CharField(max_length=SUBJECT_LENGTH, blank=True)
    last_sign_in = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], condition=~models.Q(subject=""), name="identity_once")
        ]

    def __str__(self) -> str:
        return str(self.user)


class Credential(models.Model):
    """A random secret that is shown once. Only its hash is kept, and its first characters to recognise it by."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=12, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)
    revoked = models.DateTimeField(null=True, blank=True, editable=False)

    # Each kind has it as a field or a property.
    project: Any

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.prefix}…"


class Token(Credential):
    member = models.ForeignKey(Member, models.CASCADE, related_name="tokens")
    last_used = models.DateTimeField(null=True, blank=True, editable=False)
    monthly_budget = models.FloatField(null=True, blank=True, help_text=BUDGET_HELP)

    class Meta:
        verbose_name = "API token"

    @property
    def project(self) -> Project:
        return self.member.project


class Invite(Credential):
    """A link that lets people join. With `member` it is personal: it signs that one annotator in."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="invites")
    role = models.CharField(max_length=16, choices=Role, default=Role.ANNOTATOR)
    member = models.ForeignKey(Member, models.CASCADE, null=True, blank=True, related_name="invites")
    expires = models.DateTimeField(null=True, blank=True)
    max_uses = models.PositiveIntegerField(null=True, blank=True)
    uses = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        verbose_name = "invite link"


class AuditEntry(models.Model):
    """Who changed what, and why. Never edited."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="audit_entries")
    actor = models.CharField(max_length=NAME_LENGTH)
    action = models.CharField(max_length=64)
    subject = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    details = models.JSONField(default=dict, blank=True)
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name_plural = "audit log"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"


class DeletedProject(models.Model):
    """The entry for a deletion, which the project's own audit log cannot keep."""

    slug = models.CharField(max_length=64)
    name = models.CharField(max_length=NAME_LENGTH)
    actor = models.CharField(max_length=NAME_LENGTH)
    rows = models.JSONField()
    created = models.DateTimeField("deleted", default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.slug
