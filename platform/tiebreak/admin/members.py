"""The admin's pages for who may get in: members, invite links, API tokens, and (for superusers) accounts.

A link's or token's secret is in the answer to the form that made it, and nowhere else.
"""

from html import unescape
from typing import Any, ClassVar

from allauth.account.admin import EmailAddress
from allauth.socialaccount.admin import SocialAccount, SocialApp, SocialToken
from django import forms
from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin, SuperuserAdmin
from tiebreak.admin.display import badge, list_url
from tiebreak.admin.forms import EditForm, PageForm, form_page
from tiebreak.admin.pages import Shortcut, project_page, secret_page, shortcuts
from tiebreak.admin.sidebar import Section
from tiebreak.errors import Conflict
from tiebreak.projects.credentials import issue_token, live_tokens, revoke, set_budget
from tiebreak.projects.invites import MAX_DAYS, MAX_USES, create_invite, expiry_after, invite_url
from tiebreak.projects.members import change_member, follow_groups, has_identity
from tiebreak.projects.models import (
    BUDGET_HELP,
    MAX_BUDGET,
    NAME_LENGTH,
    Credential,
    Invite,
    Member,
    Project,
    Role,
    Token,
)

ROLE_HELP = (
    "Annotators vote. Curators run the project and see all of it. Services are programs that import and use the "
    "trained models through the API. Viewers read results and exports through the API, and change nothing."
)

sidebar.add("Access", "key", Section.MANAGE, 10, tabs=[Member, Invite, Token])


class MemberForm(EditForm):
    role = forms.ChoiceField(choices=Role.choices, help_text=ROLE_HELP)
    is_active = forms.BooleanField(
        label="Active", required=False, help_text="Switch off to end their access, tokens too. Their votes stay."
    )
    from_groups = forms.BooleanField(
        label="Follows groups",
        required=False,
        help_text="Each single sign-on sets the two above from their groups. Changing either here switches this off.",
    )


@admin.register(Member)
class MemberAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "invite", "Invite"
    empty_text = "People become members when they open an invite link."
    list_display = ("name", "role", "status", "signs_in_with", "created")
    list_filter = ("role", "is_active")
    list_select_related = ("user__identity",)
    search_fields = ("name",)
    ordering = ("name",)

    @admin.display(ordering="is_active")
    def status(self, member: Member) -> str:
        return badge("Active", "good") if member.is_active else badge("Deactivated")

    def signs_in_with(self, member: Member) -> str:
        if member.user is None:
            return "API token"
        if has_identity(member.user) and member.user.identity.subject:
            return "Single sign-on, with a role from groups" if member.from_groups else "Single sign-on"
        if has_identity(member.user) and not member.user.has_usable_password():
            return "Nothing: it was unlinked"
        return "Password" if member.user.has_usable_password() else "Personal link"

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        member = self.row_or_404(request, object_id)

        stored = {"role": member.role, "is_active": member.is_active, "from_groups": member.from_groups}

        @transaction.atomic
        def save(from_groups: bool = False, **values: Any) -> HttpResponse:
            # Any change would take it from the groups, and so let them keep it after they have left.
            if member.user == request.user and member.from_groups and not request.user.is_superuser:
                raise Conflict("Your own access follows your groups. Ask another curator to change it.")
            change_member(member, actor=request.user.get_username(), **values)
            if from_groups != stored["from_groups"]:
                follow_groups(member, from_groups, actor=request.user.get_username())
            messages.success(request, "The member is saved.")
            return redirect(list_url(Member))

        form = MemberForm(request, initial=stored)
        if not (member.user and has_identity(member.user)):
            del form.fields["from_groups"]
        return form_page(request, form, save, button="Save", title=member.name, opts=self.opts, original=member)


shortcuts.append(Shortcut(20, "Invite", "person_add", "invite"))


class InviteForm(PageForm):
    role = forms.ChoiceField(choices=[(role.value, role.label) for role in (Role.ANNOTATOR, Role.CURATOR)])
    name = forms.CharField(
        required=False,
        max_length=NAME_LENGTH,
        help_text="With a name, the link is that annotator's own and needs no password. "
        "Without, anyone who has it can join.",
    )
    days = forms.IntegerField(label="Days until it expires", required=False, min_value=1, max_value=MAX_DAYS)
    max_uses = forms.IntegerField(label="Times it can be used", required=False, min_value=1, max_value=MAX_USES)


def _budget_field() -> forms.FloatField:
    return forms.FloatField(required=False, min_value=0, max_value=MAX_BUDGET, help_text=BUDGET_HELP)


class BudgetForm(EditForm):
    monthly_budget = _budget_field()


class TokenForm(PageForm):
    name = forms.CharField(max_length=NAME_LENGTH, help_text="The member it acts as. A new name adds a member.")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.SERVICE, help_text=ROLE_HELP)
    monthly_budget = _budget_field()


@project_page("invite/", name="invite", title="Invite people", under=Invite)
def invite_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def create(days: int | None, **values: Any) -> HttpResponse:
        invite, secret = create_invite(project, actor=request.user.get_username(), expires=expiry_after(days), **values)
        url = invite_url(secret, request.build_absolute_uri("/"))
        return secret_page(request, invite, url, "Send it to those you invite.", {"revoked": None})

    return form_page(request, InviteForm(request), create, button="Create link")


@project_page("token/", name="token", title="New API token", under=Token)
def token_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def create(**values: Any) -> HttpResponse:
        token, secret = issue_token(project, **values, actor=request.user.get_username())
        url = request.build_absolute_uri(f"/api/v1/projects/{project.slug}/")
        example = f'curl -H "Authorization: Bearer {secret}" {url}'
        return secret_page(
            request, token, secret, "Send it with every request, as below.", {"revoked": None}, example=example
        )

    return form_page(request, TokenForm(request), create, button="Create token")


class CredentialAdmin(ReadOnlyProjectAdmin):
    revoking = "It will stop working at once."
    buttons = ("revoke",)
    list_display_links = None
    list_select_related: ClassVar[tuple[str, ...]] = ("member",)
    search_fields: ClassVar[tuple[str, ...]] = ("prefix", "member__name")

    @admin.display(description="starts with")
    def start(self, credential: Credential) -> str:
        return format_html("<code>{}</code>", credential)

    @admin.display(description="")
    def revoke_button(self, credential: Credential) -> str:
        if credential.revoked:
            return format_html("<span>{}</span>", "")
        return format_html(
            '<button class="tb-button tb-small" formaction="{}" aria-label="Revoke {}" '
            "onclick=\"return confirm('{} Revoke it?')\">Revoke</button>",
            reverse(f"admin:{self.button_route('revoke')}", args=[credential.pk]),
            credential,
            self.revoking,
        )

    def button_route(self, action: str) -> str:
        return f"{self.opts.model_name}_{action}"

    def revoke_view(self, request: HttpRequest, credential: Credential) -> HttpResponse:
        revoke(credential, actor=request.user.get_username())
        messages.success(request, f"The {self.opts.verbose_name} is revoked.")
        return redirect(list_url(self.model))


@admin.register(Invite)
class InviteAdmin(CredentialAdmin):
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
    add_page, add_label = "token", "New token"
    empty_text = "A token lets a program use the API."
    list_display = ("start", "member", "role", "status", "budget", "last_used", "created", "revoke_button")
    list_filter = ("member__role", ("revoked", admin.EmptyFieldListFilter))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        tokens: QuerySet[Token] = super().get_queryset(request).select_related("member__user")
        return tokens.annotate(is_live=Exists(live_tokens().filter(pk=OuterRef("pk"))))

    def role(self, token: Token) -> str:
        return token.member.get_role_display()

    def status(self, token: Any) -> str:
        if token.revoked:
            return badge("Revoked", "bad")
        if not token.member.is_active:
            return badge("Member deactivated")
        if token.member.user and not token.is_live:
            return badge("Paused until they sign in" if token.member.user.is_active else "Account switched off")
        return badge("Works", "good")

    @admin.display(description="monthly budget")
    def budget(self, token: Token) -> str:
        amount = "None" if token.monthly_budget is None else f"${token.monthly_budget:,.2f}"
        url = reverse("admin:projects_token_change", args=[token.pk])
        return format_html(
            '<a class="tb-link" href="{}" aria-label="Budget of {}: {}">{}</a>', url, token, amount, amount
        )

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        token = self.row_or_404(request, object_id)

        def save(monthly_budget: float | None) -> HttpResponse:
            set_budget(token, monthly_budget, actor=request.user.get_username())
            messages.success(request, "The budget is saved.")
            return redirect(list_url(Token))

        form, title = BudgetForm(request, initial={"monthly_budget": token.monthly_budget}), f"{token.member}: {token}"
        return form_page(request, form, save, button="Save", title=title, opts=self.opts, original=token)


# Roles in projects take the place of Django's groups and permissions.
admin.site.unregister([User, Group])
# allauth's tables stay empty, and so its pages would.
admin.site.unregister([EmailAddress, SocialAccount, SocialApp, SocialToken])


@admin.register(User)
class UserAdmin(DjangoUserAdmin, SuperuserAdmin):  # type: ignore[type-arg,misc]
    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    list_display = ("username", "is_active", "is_staff", "is_superuser", "last_login")
    list_filter = ("is_active", "is_staff", "is_superuser")
    readonly_fields = ("last_login", "date_joined")
    fieldsets = (
        (None, {"fields": ("username", "password", "email", "last_login", "date_joined")}),
        ("Access", {"fields": ("is_active", "is_staff", "is_superuser")}),
    )

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        response = super().user_change_password(request, id, form_url)
        if isinstance(response, TemplateResponse) and response.context_data:
            # Django escapes the name here, and the template escapes it again.
            response.context_data["title"] = unescape(response.context_data["title"])
        return response
