"""The page behind an entry link."""

from dataclasses import replace

from django import forms
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from annotations.crowds import entering
from annotations.crowds.links import find_link
from annotations.crowds.models import EntryLink
from annotations.crowds.platforms import ID_LENGTH, Arrival, is_id, read_arrival
from annotations.pages.endings import ending
from annotations.pages.frame import Visitor
from annotations.rendering import render_text
from tiebreak.errors import BadInput
from tiebreak.limits.pages import limit_link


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
    try:
        return _enter(request, find_link(secret))
    except BadInput as error:
        return render(request, "pages/crowds/closed.html", {"heading": "You cannot enter", "text": error}, status=403)


def _enter(request: HttpRequest, link: EntryLink) -> HttpResponse:
    arrival = read_arrival(request.GET, link.id_parameter)
    if arrival.is_preview:
        raise BadInput("This is a preview. Accept the task on MTurk first, and then open its link again.")
    form = ConsentForm(request.POST if request.method == "POST" else None, initial={"worker_id": arrival.worker_id})
    form.fields["worker_id"].disabled = bool(arrival.worker_id)
    if link.revoked:
        # Only those who have already agreed can get in.
        del form.fields["agreed"]
    if form.is_valid():
        return _sign_in(request, link, replace(arrival, worker_id=form.cleaned_data["worker_id"]))
    if worker := entering.known_worker(link, arrival.worker_id, arrival.study_id):
        # Following a link must not by itself sign someone else out.
        if not isinstance(request.user, User) or request.user == entering.account_of(worker):
            return _sign_in(request, link, arrival)
    elif arrival.worker_id:
        entering.check_welcome(link, arrival.worker_id)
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


def _sign_in(request: HttpRequest, link: EntryLink, arrival: Arrival) -> HttpResponse:
    worker = entering.admit(link, arrival.worker_id, arrival.study_id, arrival.session_id)
    login(request, entering.account_of(worker), backend="django.contrib.auth.backends.ModelBackend")
    if worker.member_id is None:
        # The comparison page belongs to their later work, so this work's code is shown here.
        return ending(request, Visitor(worker.annotator, worker), {})
    return redirect("pages:compare", link.project.slug)
