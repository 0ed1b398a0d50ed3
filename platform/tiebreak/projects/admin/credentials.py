"""Invite links and API tokens. A secret is in the answer to the form that made it, and nowhere else."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge, list_url
from tiebreak.admin.forms import PageForm, form_page
from tiebreak.admin.pages import project_page, secret_page
from tiebreak.admin.panels import Shortcut, shortcuts
from tiebreak.projects.admin.members import ROLE_HELP
from tiebreak.projects.credentials import revoke
from tiebreak.projects.invites import MOST_DAYS, MOST_USES, create_invite, invite_url
from tiebreak.projects.models import NAME_LENGTH, Invite, Project, Role, Token
from tiebreak.projects.tokens import issue_token

shortcuts.append(Shortcut(20, "Invite", "person_add", "invite"))


class InviteForm(PageForm):
    role = forms.ChoiceField(choices=[(role.value, role.label) for role in (Role.ANNOTATOR, Role.CURATOR)])
    name = forms.CharField(
        required=False,
        max_length=NAME_LENGTH,
        help_text="With a name, the link is that annotator's own and needs no password. "
        "Without, anyone who has it can join.",
    )
    days = forms.IntegerField(label="Days until it expires", required=False, min_value=1, max_value=MOST_DAYS)
    max_uses = forms.IntegerField(label="Times it can be used", required=False, min_value=1, max_value=MOST_USES)


class TokenForm(PageForm):
    name = forms.CharField(max_length=NAME_LENGTH, help_text="The member it acts as. A new name adds a member.")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.SERVICE, help_text=ROLE_HELP)


@project_page("invite/", name="invite", title="Invite people")
def invite_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def create(days: int | None, **values: Any) -> HttpResponse:
        expires = timezone.now() + timedelta(days=days) if days else None
        invite, secret = create_invite(project, actor=request.user.get_username(), expires=expires, **values)
        return _show_once(
            request, invite, invite_url(secret, request.build_absolute_uri("/")), "Send it to those you invite."
        )

    return form_page(request, InviteForm(request), create, button="Create link")


@project_page("token/", name="token", title="New API token")
def token_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def create(name: str, role: str) -> HttpResponse:
        token, secret = issue_token(project, name, role, actor=request.user.get_username())
        url = request.build_absolute_uri(f"/api/v1/projects/{project.slug}/")
        example = f'curl -H "Authorization: Bearer {secret}" {url}'
        return _show_once(request, token, secret, "Send it with every request, as below.", example)

    return form_page(request, TokenForm(request), create, button="Create token")


def _show_once(
    request: HttpRequest, credential: Invite | Token, secret: str, advice: str, example: str = ""
) -> HttpResponse:
    model = type(credential)
    context = {"kind": model._meta.verbose_name, "secret": secret, "advice": advice, "back": list_url(model)}
    return secret_page(request, {**context, "example": example}, credential, revoked=None)


class CredentialAdmin(ReadOnlyProjectAdmin):
    revoking = "It will stop working at once."
    section = "People"
    list_display_links = None
    list_select_related = ("member",)
    search_fields = ("prefix", "member__name")
    ordering = ("-pk",)

    @admin.display(description="starts with")
    def start(self, credential: Invite | Token) -> str:
        return format_html("<code>{}</code>", credential)

    @admin.display(description="")
    def revoke_button(self, credential: Invite | Token) -> str:
        if credential.revoked:
            return format_html("<span>{}</span>", "")
        return format_html(
            '<button class="tb-button tb-small" formaction="{}" aria-label="Revoke {}" '
            "onclick=\"return confirm('{} Revoke it?')\">Revoke</button>",
            reverse(f"admin:{self.opts.model_name}_revoke", args=[credential.pk]),
            credential,
            self.revoking,
        )

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.revoke_view))
        return [path("<int:pk>/revoke/", view, name=f"{self.opts.model_name}_revoke"), *super().get_urls()]

    def revoke_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        revoke(self.row_or_404(request, pk), actor=request.user.get_username())
        messages.success(request, f"The {self.opts.verbose_name} is revoked.")
        return redirect(list_url(self.model))


@admin.register(Invite)
class InviteAdmin(CredentialAdmin):
    icon, position = "link", 30
    add_page, add_label = "invite", "New link"
    empty_text = "An invite link lets people join this project."
    list_display = ("start", "who", "role", "status", "used", "expires", "created", "revoke_button")
    list_filter = ("role", ("revoked", admin.EmptyFieldListFilter))

    @admin.display(description="for")
    def who(self, invite: Invite) -> str:
        return invite.member.name if invite.member else "Anyone with the link"

    def status(self, invite: Invite) -> str:
        if invite.revoked:
            return badge("Revoked", "bad")
        if invite.expires and invite.expires <= timezone.now():
            return badge("Expired")
        return badge("Used up") if invite.uses == invite.max_uses else badge("Works", "good")

    @admin.display(ordering="uses")
    def used(self, invite: Invite) -> str:
        return f"{invite.uses:,}" + (f" of {invite.max_uses:,}" if invite.max_uses else "")


@admin.register(Token)
class TokenAdmin(CredentialAdmin):
    project_path = "member__project"
    icon, position = "key", 40
    add_page, add_label = "token", "New token"
    empty_text = "A token lets a program use the API."
    list_display = ("start", "member", "role", "status", "last_used", "created", "revoke_button")
    list_filter = ("member__role", ("revoked", admin.EmptyFieldListFilter))

    def role(self, token: Token) -> str:
        return token.member.get_role_display()

    def status(self, token: Token) -> str:
        if token.revoked:
            return badge("Revoked", "bad")
        return badge("Works", "good") if token.member.is_active else badge("Member deactivated")
