"""Signing in, and entering a project through an invite link."""

from typing import Any

from django import forms
from django.contrib.auth import login
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from annotations.pages.access import display_name
from tiebreak.errors import BadInput
from tiebreak.limits.pages import limit_link
from tiebreak.projects import invites
from tiebreak.projects.models import NAME_LENGTH, Invite, Role


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That name and password do not match. Capitals count in both.",
    }

    def __init__(self, request: HttpRequest | None = None, **arguments: Any) -> None:
        super().__init__(request, **arguments)
        self.fields["username"].label = "Name"


class SignUpForm(forms.Form):
    name = forms.CharField(
        max_length=NAME_LENGTH,
        help_text="The project's curators see it beside your votes.",
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none", "autofocus": True}),
    )
    password = forms.CharField(
        strip=False,
        max_length=1000,
        validators=[validate_password],
        help_text="At least 8 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


@never_cache
@sensitive_post_parameters("password")
@require_http_methods(["GET", "POST"])
@limit_link(Invite)
def join(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        invite = invites.find_invite(secret, request.user if isinstance(request.user, User) else None)
        if isinstance(request.user, User):
            return _join_signed_in(request, invite, request.user)
        if invite.member:
            return _sign_in(request, invite, invites.use_personal_link(invite))
        return _sign_up(request, invite)
    except BadInput as error:
        context = {"heading": "This link cannot be used", "text": str(error)}
        return render(request, "pages/notice.html", context, status=403)


def _join_signed_in(request: HttpRequest, invite: Invite, user: User) -> HttpResponse:
    """Asks first: following a link must not by itself change who someone is or what they belong to."""
    if invite.member is None or invite.member.user_id != user.pk:
        if request.method == "GET":
            member = None if invite.member else invites.membership(invite, user)
            context = {"member": member, "promotes": member and invites.promotes(invite, member)}
            return render(request, "pages/join.html", {"invite": invite, "signed_in_as": display_name(user), **context})
        if invite.member:
            return _sign_in(request, invite, invites.use_personal_link(invite))
        invites.join(invite, user)
    return _enter(invite)


def _sign_up(request: HttpRequest, invite: Invite) -> HttpResponse:
    form = SignUpForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            member = invites.sign_up(invite, form.cleaned_data["name"], form.cleaned_data["password"])
        except BadInput as error:
            form.add_error("name" if error.field == "name" else None, str(error))
        else:
            return _sign_in(request, invite, member.user)
    return render(request, "pages/join.html", {"invite": invite, "form": form}, status=400 if form.errors else 200)


def _sign_in(request: HttpRequest, invite: Invite, user: User | None) -> HttpResponse:
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    return _enter(invite)


def _enter(invite: Invite) -> HttpResponse:
    if invite.role == Role.CURATOR:
        return redirect("pages:home")
    return redirect("pages:compare", invite.project.slug)
