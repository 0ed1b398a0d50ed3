"""Makes every form act once. A double click or a reload gets the first answer again.

Django masks the CSRF token anew for each page, so a post with the same token and the same fields is a repeat.
"""

import base64
import hashlib
import json
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from cryptography.fernet import Fernet
from django.apps import apps
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from tiebreak.submissions.models import Submission

# How long a repeat is a double click, how long a form may take, and how long a page with a secret may be reloaded.
DOUBLE_CLICK, HANDLING, RELOAD = timedelta(seconds=10), timedelta(minutes=2), timedelta(days=7)
# A repeat waits this many seconds for the first answer, and looks this often.
WAIT_SECONDS, POLL_SECONDS = 30, 0.1

View = TypeVar("View", bound=Callable[..., Any])
Answer = TypeVar("Answer", bound=HttpResponseBase)


def repeatable(view: View) -> View:
    """Exempt a view that deals with a repeated post by itself, as the one for votes does."""
    vars(view)["repeatable"] = True
    return view


def reloadable(response: Answer, row: Model, /, **lookups: Any) -> Answer:
    """Mark a page that shows the secret of `row`, so that a reload shows it again and makes no other.

    Once the row is gone or no longer matches `lookups`, a reload says that the secret has ended.
    """
    vars(response)["reloadable"] = {"model": row._meta.label, "lookups": {"pk": row.pk, **lookups}}
    return response


class SentForm:
    """A posted form. Its content gives both the key of its `Submission` and the key that encrypts the answer."""

    def __init__(self, request: HttpRequest) -> None:
        files = [(file.name, file.size) for _, files in request.FILES.lists() for file in files]
        sent = json.dumps([request.get_full_path(), list(request.POST.lists()), files]).encode()
        digest = hashlib.sha512(sent).digest()
        self.row = Submission.objects.filter(key=digest[:32].hex())
        self.key, self.cipher = digest[:32].hex(), Fernet(base64.urlsafe_b64encode(digest[32:]))
        self.is_first, self.cookies = False, list[str]()

    def claim(self, request: HttpRequest) -> HttpResponse | None:
        """Return the answer to a repeat, or None if this request is the one to act."""
        for _ in range(round(WAIT_SECONDS / POLL_SECONDS)):
            now = timezone.now()
            if (earlier := self.row.filter(expires__gt=now).first()) is None:
                Submission.objects.filter(expires__lte=now).delete()
                _, self.is_first = Submission.objects.get_or_create(key=self.key, defaults={"expires": now + HANDLING})
                if self.is_first:
                    return None
            elif earlier.answer:
                return self._repeat(request, json.loads(self.cipher.decrypt(bytes(earlier.answer))))
            time.sleep(POLL_SECONDS)
        return render(request, "409.html", status=409)

    def keep(self, request: HttpRequest, response: HttpResponseBase) -> None:
        """Store an answer that says the form has acted. After any other, it may be sent again."""
        page = getattr(response, "reloadable", None)
        if not isinstance(response, HttpResponse) or not (page or response.status_code == 302):
            self.row.delete()
            return
        answer = {
            "status": response.status_code,
            "location": response.get("Location"),
            "text": response.text,
            "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
            "user": request.user.pk if page else None,
            "shows": page,
        }
        sealed = self.cipher.encrypt(json.dumps(answer, default=str).encode())
        self.row.update(answer=sealed, expires=timezone.now() + (RELOAD if page else DOUBLE_CLICK))

    def _repeat(self, request: HttpRequest, answer: dict[str, Any]) -> HttpResponse:
        if answer["user"] and answer["user"] != request.user.pk:
            return render(request, "403.html", status=403)
        shown = answer.get("shows")
        if shown and not apps.get_model(shown["model"])._base_manager.filter(**shown["lookups"]).exists():
            return render(request, "410.html", status=410)
        # A browser drops the first answer of a double click, and with it the cookie that signs someone in.
        self.cookies = answer["cookies"] if answer["location"] else []
        headers = {"Cache-Control": "no-store"} | ({"Location": answer["location"]} if answer["location"] else {})
        return HttpResponse(answer["text"], status=answer["status"], headers=headers)


class OncePerForm:
    """Middleware. It stands outside the session and CSRF middleware, since signing in changes both cookies."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        if form := vars(request).get("sent_form"):
            if form.is_first:
                form.keep(request, response)
            for cookie in form.cookies:
                response.cookies.load(cookie)
        return response

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        exempt = getattr(view, "repeatable", False) or getattr(view, "csrf_exempt", False)
        if request.method != "POST" or exempt or "csrfmiddlewaretoken" not in request.POST:
            return None
        form = vars(request)["sent_form"] = SentForm(request)
        return form.claim(request)
