"""Errors as OpenAI's clients read them, and what an endpoint's failure means for the request and for the endpoint."""

import math
import re
from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import Any

import orjson

from tiebreak.endpoints.models import Outcome
from tiebreak.endpoints.replies import UNSUPPORTED, Advice, read_reply, status_of_late_error
from tiebreak.endpoints.transport import without_starred_key

# How servers say that this model cannot take a request that another might. llama.cpp has said it with a 500.
TOO_MUCH = re.compile(
    r"context[ _-](?:length|window|size)|too (?:long|large)|too many tokens|maximum number of tokens"
    r"|tool choice requires|--jinja|multimodal|that supports? |failed to parse|missing '\w+'",
    re.IGNORECASE,
)
REFUSING_STATUSES = (400, 404, 413, 422, 500)
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Refusal(Exception):
    """An error for the caller. Unless `retry` is set, the SDK is told not to send the request again."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        *,
        param: str | None = None,
        retry: bool = False,
        wait: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.retry, self.wait = status, retry, wait
        kind = ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.error = {"message": message, "type": kind, "param": param, "code": code}

    @property
    def body(self) -> bytes:
        return orjson.dumps({"error": self.error})

    @property
    def headers(self) -> dict[str, str]:
        headers = {"x-should-retry": str(self.retry).lower()}
        if self.retry and self.wait is not None and math.isfinite(self.wait):
            headers["retry-after"] = str(math.ceil(self.wait))
        return headers | ({"www-authenticate": "Bearer"} if self.status == 401 else {})


class Fault(Enum):
    """Whose fault a failed call is."""

    # No model would take the request, or none should: a content filter is not shopped around.
    REQUEST = auto()
    # Another model may take it, and this one is fine for other requests.
    MODEL = auto()
    # Another model may take it, and this one should rest.
    ENDPOINT = auto()


class Failure(Exception):
    """A call that gave no whole answer. Only `cause` is logged, since a server's words may quote the prompt."""

    def __init__(self, cause: str, fault: Fault, refusal: Refusal, *, billable: bool, refused: str = "") -> None:
        super().__init__(cause)
        self.cause, self.fault, self.refusal, self.billable = cause, fault, refusal, billable
        # The parameter that the server does not take, if it named one.
        self.refused = refused

    @classmethod
    def of_endpoint(
        cls, model: str, cause: str, message: str, *, status: int = 502, billable: bool = True, retry: bool = True
    ) -> "Failure":
        refusal = Refusal(status, f"{model} failed. {message}", "upstream_error", retry=retry)
        return cls(cause, Fault.ENDPOINT, refusal, billable=billable)

    @classmethod
    def of_answer(
        cls, model: str, status: int, headers: Mapping[str, str], body: dict[str, Any], sent: Collection[str]
    ) -> "Failure":
        """Read a server's error, with its key already hidden. It may have come with status 200, or inside a stream."""
        error, is_late = body.get("error") or body, 200 <= status < 300
        status = status_of_late_error(error) if is_late else status
        reply, facts = read_reply(status, headers, body, sent), error if isinstance(error, dict) else {}
        said = without_starred_key(error if isinstance(error, str) else str(facts.get("message") or reply.error))
        code, param = (None if facts.get(name) is None else str(facts[name]) for name in ("code", "param"))
        words = f"{said} {code} {facts.get('type')}"
        is_unfit = status == 413 or (
            status in REFUSING_STATUSES and bool(TOO_MUCH.search(words) or UNSUPPORTED.search(words))
        )
        if reply.outcome == Outcome.FILTERED or is_unfit or status in (400, 422):
            fault = Fault.MODEL if is_unfit and reply.outcome != Outcome.FILTERED else Fault.REQUEST
            refusal = Refusal(status if status in (413, 422) else 400, said, code, param=param)
            return cls(str(status), fault, refusal, billable=is_late, refused=reply.refused)
        # Anything else is ours to mend. A caller who saw the server's 401 would blame their own token.
        is_limit = status == 429 and reply.advice == Advice.PAUSE
        refusal = Refusal(
            429 if is_limit else 502,
            f"{model} failed. {without_starred_key(reply.error)}",
            "rate_limit_exceeded" if is_limit else "upstream_error",
            retry=reply.advice in (Advice.RETRY, Advice.PAUSE),
            wait=reply.wait,
        )
        return cls(str(status), Fault.ENDPOINT, refusal, billable=is_late or reply.billable)
