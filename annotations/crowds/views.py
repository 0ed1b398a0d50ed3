"""The page behind an entry link."""

from django import forms
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from annotations.crowds import entering
from annotations.crowds.links import find_link
from annotations.crowds.models import ID_LENGTH, EntryLink, Worker
from annotations.rendering import render_text
from tiebreak.errors import BadInput
from tiebreak.limits.pages import limit_link


def _is_id(text: str) -> bool:
    """A placeholder that the platform left unfilled would put every worker in one account."""
    return 0 < len(text) <= ID_LENGTH and text.isprintable() and not {"{", "}"} & set(text)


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
        if not _is_id(given):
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
    worker_id = _from_query(request, link.id_parameter)
    form = ConsentForm(request.POST if request.method == "POST" else None, initial={"worker_id": worker_id})
    form.fields["worker_id"].disabled = bool(worker_id)
    if form.is_valid():
        ids = (_from_query(request, name) for name in ("STUDY_ID", "SESSION_ID"))
        return _sign_in(request, entering.admit(link, form.cleaned_data["worker_id"], *ids))
    if worker := entering.known_worker(link, worker_id):
        # Following a link must not by itself sign someone else out.
        if not isinstance(request.user, User) or request.user == entering.account_of(worker):
            return _sign_in(request, worker)
    elif worker_id:
        entering.check_room(link)
    context = {"title": link.project.name, "consent": render_text(link.consent), "quota": link.quota, "form": form}
    return render(request, "pages/crowds/consent.html", context, status=400 if form.errors else 200)


def _from_query(request: HttpRequest, name: str) -> str:
    given = request.GET.get(name, "").strip()
    return given if _is_id(given) else ""


def _sign_in(request: HttpRequest, worker: Worker) -> HttpResponse:
    login(request, entering.account_of(worker), backend="django.contrib.auth.backends.ModelBackend")
    return redirect("pages:compare", worker.project.slug)
