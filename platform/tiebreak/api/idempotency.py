"""Makes a request with an `Idempotency-Key` act at most once. A repeat gets the first answer again.

The token and the key together give the row's name, the fingerprint's key and the answer's cipher. The database holds
neither of them, so only the sender can read a stored answer, or test a guess at the body.
"""

import base64
import hashlib
import hmac
import json
import logging
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import timedelta

from cryptography.fernet import Fernet
from django.core.exceptions import PermissionDenied, SuspiciousOperation
from django.core.files.uploadedfile import UploadedFile
from django.db import DatabaseError, InterfaceError, connection
from django.http import Http404, QueryDict
from django.utils import timezone
from rest_framework.exceptions import APIException
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from tiebreak.api.access import bearer_secret
from tiebreak.db import locks
from tiebreak.db.outages import outage_behind
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.models import Project
from tiebreak.submissions.models import KeyedRequest

logger = logging.getLogger(__name__)

HEADER, REPLAYED_HEADER = "Idempotency-Key", "Idempotent-Replayed"
KEY = re.compile("[!-~]{1,255}")
KEPT_FOR = timedelta(hours=24)
# These become a 4xx, which has changed nothing.
REFUSALS = (APIException, BadInput, Http404, PermissionDenied, SuspiciousOperation)


class StillWorking(APIException):
    status_code = 409
    default_detail = f"A request with this {HEADER} is being handled. Send it again in a moment."
    # DRF sends this as Retry-After.
    wait = 1


class KeyReused(APIException):
    status_code = 422
    default_detail = f"This {HEADER} was used for a different request. Give each request a key of its own."


def act_once(request: Request, project: Project, handle: Callable[[], Response], *, shows_secret: bool) -> Response:
    """Call `handle`, unless this token has sent the request's key before. An answer that `shows_secret` is not kept."""
    sent = _SentKey(request)
    with ExitStack() as held:
        try:
            # It ends with its process, so a row with no answer and no holder is one whose request was cut short.
            held.enter_context(locks.exclusive(f"request {sent.name}", locks.give_way, once=True))
        except locks.Busy:
            raise StillWorking from None
        if earlier := sent.claim(project):
            return sent.repeat(earlier)
        claimed_on = connection.connection
        try:
            response = handle()
        except Exception as error:
            # An outage rolls the work back. If it took the connection, a commit may have gone through, and so must
            # the row stay: either Django has reconnected by now, or deleting it fails too.
            if isinstance(error, REFUSALS) or (outage_behind(error) and connection.connection is claimed_on):
                with suppress(DatabaseError, InterfaceError):
                    sent.row.delete()
            raise
        try:
            sent.keep(response, shows_secret=shows_secret)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("A request has acted, but its answer could not be kept for a repeat: %s", error)
        return response


class _SentKey:
    def __init__(self, request: Request) -> None:
        if not KEY.fullmatch(key := request.headers[HEADER]):
            raise BadInput("Give 1 to 255 ASCII characters with no spaces, such as a UUID.", field=HEADER)

        def derive(purpose: str) -> bytes:
            return hmac.digest(bearer_secret(request).encode(), f"{purpose} {key}".encode(), "sha256")

        self.name = derive("name").hex()
        self.fingerprint = hmac.digest(derive("fingerprint"), _content(request), "sha256").hex()
        self.cipher = Fernet(base64.urlsafe_b64encode(derive("answer")))
        self.row = KeyedRequest.objects.filter(key=self.name)

    def claim(self, project: Project) -> KeyedRequest | None:
        """Return the earlier request with this key, or record this one as the first. The caller holds its lock."""
        now, earlier = timezone.now(), self.row.first()
        if earlier and earlier.expires > now:
            return earlier
        if earlier:
            earlier.delete()
        KeyedRequest.objects.create(
            project=project, key=self.name, fingerprint=self.fingerprint, expires=now + KEPT_FOR
        )
        return None

    def keep(self, response: Response, *, shows_secret: bool) -> None:
        status = response.status_code
        if status >= 400:
            self.row.delete()
            return
        if not shows_secret:
            answer = json.dumps({"body": response.data, "location": response.get("Location")}, cls=JSONEncoder)
            allowed = self.row if status == KeyedRequest.JOB_STARTED else self.row.filter(withheld=False)
            if allowed.update(status=status, answer=self.cipher.encrypt(answer.encode())):
                return
        self.row.update(status=status, withheld=True)

    def repeat(self, earlier: KeyedRequest) -> Response:
        if earlier.fingerprint != self.fingerprint:
            raise KeyReused
        if earlier.status is None:
            raise Conflict(
                f"The first request with this {HEADER} was cut short, and may or may not have acted. "
                "Check that, and if it did not, send it with a new key."
            )
        if not earlier.answer:
            raise Conflict(
                f"The first request with this {HEADER} succeeded. Its answer is not kept, "
                "because it held a secret, or because a text or a name has been erased since."
            )
        answer = json.loads(self.cipher.decrypt(bytes(earlier.answer)))
        headers = {REPLAYED_HEADER: "true"} | ({"Location": answer["location"]} if answer["location"] else {})
        return Response(answer["body"], status=earlier.status, headers=headers)


def _content(request: Request) -> bytes:
    """Spell what a request asks for. The order of JSON's keys and a form's boundary, which may vary, play no part."""
    body = dict(request.data.lists()) if isinstance(request.data, QueryDict) else request.data
    parts = [request.method, request.path, dict(request.query_params.lists()), body]
    return json.dumps(parts, sort_keys=True, default=_file_digest).encode()


def _file_digest(file: UploadedFile) -> list[str | None]:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return [file.name, digest.hexdigest()]
