"""The client's errors, and how a refusal or a failed job becomes one."""

import re
from collections.abc import Sequence
from typing import Any

import httpx2

from tiebreak_client.results import Job, RejectedRow

# How the server names the faulty row of a batch that it checks at once.
ROW_OF_BATCH = re.compile(r"(?:row|event) (\d+): (.*)", re.IGNORECASE | re.DOTALL)
SHOWN_CHARACTERS = 200


class TiebreakError(Exception):
    """The base of all of the client's errors."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        field: str | None = None,
        rejected: Sequence[RejectedRow] = (),
        job: Job | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        # The HTTP status, and the argument at fault, where there are any.
        self.status, self.field = status, field
        # Each bad row. `line` and `cause` are the first one's.
        self.rejected = list(rejected)
        self.line = rejected[0].line if rejected else None
        self.cause = rejected[0].reason if rejected else message
        # The job that was being waited for, as it was last seen.
        self.job = job
        # The seconds that the server asked to be left alone.
        self.retry_after = retry_after


class BadInput(TiebreakError):
    """The server refused an argument, and changed nothing."""


class BadRows(BadInput):
    """Some rows cannot be used, so none was stored."""


class NotAllowed(TiebreakError):
    """The token is unknown or revoked, or its role may not do this."""


class NotFound(TiebreakError):
    """The token's project has no such thing."""


class Conflict(TiebreakError):
    """What is stored rules the request out, as when no router has been trained."""


class Unavailable(TiebreakError):
    """The server could not be reached, was too busy or failed, and the retries are spent."""


class IncompleteDownload(Unavailable):
    """An export did not arrive whole. None of it was passed on."""


class JobFailed(TiebreakError):
    """A job failed or was cancelled."""


class JobTimeout(TiebreakError):
    """The time to wait is over. The job goes on."""


BY_STATUS: dict[int, type[TiebreakError]] = {401: NotAllowed, 403: NotAllowed, 404: NotFound, 409: Conflict}


def error_of_response(response: httpx2.Response, retry_after: float | None) -> TiebreakError:
    """Return the error for an answer that is no success."""
    status = response.status_code
    if response.is_redirect:
        moved = response.headers.get("Location", "another address")
        return TiebreakError(f"The server redirects to {moved}. Give the client that server's URL.", status=status)
    field, message = _first_complaint(response)
    # The server says so while it is still busy with an earlier attempt, which may yet act.
    is_under_way = status == 409 and retry_after is not None
    if status in (408, 429) or status >= 500 or is_under_way:
        return Unavailable(message, status=status, retry_after=retry_after)
    if status == 400 and (row := ROW_OF_BATCH.fullmatch(message)):
        return BadRows(message, status=status, field=field, rejected=[rejected_row(int(row[1]), row[2])])
    return BY_STATUS.get(status, BadInput)(message, status=status, field=field, retry_after=retry_after)


def error_of_job(job: Job) -> TiebreakError:
    """Return the error for a job that has ended without success."""
    if job.kind == "import" and (rejected := (job.result or {}).get("rejected")):
        message = job.error.replace("with --skip-bad.", "with skip_bad=True.")
        return BadRows(message, rejected=list(map(RejectedRow.from_json, rejected)), job=job)
    return JobFailed(job.error if job.status == "failed" else f"{job.label} #{job.id} was {job.status}.", job=job)


def rejected_row(line: int, reason: str) -> RejectedRow:
    return RejectedRow.from_json({"line": line, "reason": reason})


def _first_complaint(response: httpx2.Response) -> tuple[str | None, str]:
    """Return the first field at fault, if any is, and a message that covers all of them."""
    try:
        body = response.json()
    except ValueError:
        body = None
    if isinstance(body, dict) and "detail" in body:
        return None, str(body["detail"])
    if isinstance(body, dict) and body:
        (field, first), *others = body.items()
        return field, " ".join([_sentences(first), *(f"{name}: {_sentences(other)}" for name, other in others)])
    # Such as the page of a gateway.
    excerpt = " ".join(response.text.split())[:SHOWN_CHARACTERS]
    return None, f"{response.url.host} answered {response.status_code} {response.reason_phrase}. {excerpt}".strip()


def _sentences(complaint: Any) -> str:
    if isinstance(complaint, dict):
        return " ".join(f"[{place}] {_sentences(part)}" for place, part in complaint.items())
    return " ".join(map(_sentences, complaint)) if isinstance(complaint, list) else str(complaint)
