"""The ways into a project: signing in, an invite link, and a paid worker's entry link."""

from dataclasses import replace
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

from annotations.crowds import entry
from annotations.crowds.entry import Arrival, find_link, is_id, read_arrival
from annotations.crowds.models import ID_LENGTH, EntryLink
from annotations.pages.context import Visitor, display_name
from annotations.pages.views import ending
from annotations.rendering.messages import render_text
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
    """Follow an invite link: sign up, sign in through a personal link, or add the project to an account."""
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
    """Ask before joining, since following a link must not by itself change who someone is or what they belong to."""
    if invite.member is None or invite.member.user_id != user.pk:
        if request.method == "GET":
            member = None if invite.member else invites.membership(invite, user)
            context = {"member": member, "promotes": member and invites.promotes(invite, member)}
            return render(request, "pages/join.html", {"invite": invite, "signed_in_as": display_name(user), **context})
        if invite.member:
            return _sign_in(request, invite, invites.use_personal_link(invite))
        invites.join(invite, user)
    return _go_to_project(invite)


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
    return _go_to_project(invite)


def _go_to_project(invite: Invite) -> HttpResponse:
    if invite.role == Role.CURATOR:
        return redirect("pages:home")
    return redirect("pages:compare", invite.project.slug)


class ConsentForm(forms.Form):
    worker_id = forms.CharField(
        label="Your worker id",
        max_length=ID_LENGTH,
        help_text="As the site that sent you here gives it. Your work is recorded under it.",
        widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}),
        error_messages={"required": "Give your worker id."},
    )
    agreed = forms.BooleanField(error_messages={"required": "Tick the box if you agree to take part."})

    def clean_worker_id(self) -> str:
        given: str = self.cleaned_data["worker_id"]
        if not is_id(given):
            raise forms.ValidationError("That does not look like a worker id.")
        return given


@never_cache
@require_http_methods(["GET", "POST"])
@limit_link(EntryLink)
def enter(request: HttpRequest, secret: str) -> HttpResponse:
    """Follow an entry link: ask a new worker for consent, or sign a known one back in."""
    try:
        return _consent_page(request, find_link(secret))
    except BadInput as error:
        return render(request, "pages/crowds/closed.html", {"heading": "You cannot enter", "text": error}, status=403)


def _consent_page(request: HttpRequest, link: EntryLink) -> HttpResponse:
    arrival = read_arrival(request.GET, link.id_parameter)
    if arrival.is_preview:
        raise BadInput("This is a preview. Accept the task on MTurk first, and then open its link again.")
    form = ConsentForm(request.POST if request.method == "POST" else None, initial={"worker_id": arrival.worker_id})
    form.fields["worker_id"].disabled = bool(arrival.worker_id)
    if link.revoked:
        # Only those who have already agreed can get in.
        del form.fields["agreed"]
    if form.is_valid():
        return _sign_in_worker(request, link, replace(arrival, worker_id=form.cleaned_data["worker_id"]))
    if worker := entry.known_worker(link, arrival.worker_id, arrival.study_id):
        # Following a link must not by itself sign someone else out.
        if not isinstance(request.user, User) or request.user == entry.account_of(worker):
            return _sign_in_worker(request, link, arrival)
    elif arrival.worker_id:
        entry.check_may_enter(link, arrival.worker_id)
    context = {
        "title": link.project.name,
        "consent": render_text(link.consent),
        "quota": link.quota,
        "form": form,
        "signs_out": _signs_out(request, link, arrival),
    }
    page = "resume" if link.revoked else "consent"
    return render(request, f"pages/crowds/{page}.html", context, status=400 if form.errors else 200)


def _signs_out(request: HttpRequest, link: EntryLink, arrival: Arrival) -> bool:
    """Tell whether the browser is signed in as someone who may not be this worker."""
    if not isinstance(request.user, User):
        return False
    return not link.project.workers.filter(member__user=request.user, worker_id__iexact=arrival.worker_id).exists()


def _sign_in_worker(request: HttpRequest, link: EntryLink, arrival: Arrival) -> HttpResponse:
    worker = entry.admit(link, arrival.worker_id, arrival.study_id, arrival.session_id)
    login(request, entry.account_of(worker), backend="django.contrib.auth.backends.ModelBackend")
    if worker.member_id is None:
        # The comparison page belongs to their later work, so this work's code is shown here.
        return ending(request, Visitor(worker.annotator, worker))
    return redirect("pages:compare", link.project.slug)
