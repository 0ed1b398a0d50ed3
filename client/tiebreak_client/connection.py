"""Requests to one server: how arguments are spelt, and when a request is sent again."""

import json
import math
import random
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from typing import IO, Any, TypeVar

import httpx2

from tiebreak_client.errors import BadInput, TiebreakError, Unavailable, error_of_response

Answer = TypeVar("Answer")

API = "/api/v1"
# Each item of these adds a condition or a slice, so an empty list asks for none. Other lists hold the allowed values.
MAY_BE_EMPTY = ("where", "by", "require_slice")
CONNECT_SECONDS = 10.0
# The pause before a retry doubles from the first to the longest. A longer Retry-After is left to the caller.
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.5, 30.0, 120.0
# Of an `Unavailable`, where None is a lost answer. A plain 500 is a bug, which would only happen again.
PASSING_STATUSES = (None, 408, 409, 429, 502, 503, 504)


def read_json(response: httpx2.Response) -> Any:
    """Return the body of a success, which is None if it has none."""
    response.read()
    if response.status_code == 204:
        return None
    kind = response.headers.get("Content-Type", "nothing").partition(";")[0].strip()
    if not kind.endswith(("/json", "+json")):
        is_export = response.url.path.endswith("/export/")
        hint = "Call export or export_file." if is_export else "Is that a Tiebreak server?"
        raise TiebreakError(f"{response.url} answered with {kind}, not JSON. {hint}")
    try:
        return response.json()
    except ValueError:
        raise Unavailable("The server's answer was cut short.") from None


class Connection:
    """It keeps connections open between requests, and threads may share it."""

    def __init__(self, url: str, token: str, *, timeout: float, retries: int) -> None:
        if not re.match(r"https?://(\[[0-9a-f:.]+\]|[^/?#@:\s]+)(:[0-9]{1,5})?(/[^?#\s]*)?\Z", url, re.IGNORECASE):
            raise BadInput("Give the server's address, such as http://127.0.0.1:8000.", field="url")
        if not isinstance(token, str) or not re.fullmatch("[!-~]+", token.strip()):
            raise BadInput("Give a token, as `tiebreak token` prints it.", field="token")
        self.url, self.timeout, self.retries = url.rstrip("/").removesuffix(API), timeout, retries
        self.http = httpx2.Client(headers={"Authorization": f"Bearer {token.strip()}", "User-Agent": "tiebreak-client"})

    def send(
        self,
        method: str,
        route: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        file: tuple[str, IO[bytes]] | None = None,
        idempotency_key: str | None = None,
        deadline: float = math.inf,
        read: Callable[[httpx2.Response], Any] = read_json,
    ) -> Any:
        """Return what `read` makes of the answer. Failures that may pass are retried, but not past `deadline`.

        Every attempt at a change has the same idempotency key, so the server acts once.
        """
        if re.search("[?#]", route):
            raise BadInput("Give the route alone, and its parameters apart.", field="route")
        headers = {} if body is None else {"Content-Type": "application/json"}
        if method != "GET":
            headers["Idempotency-Key"] = _checked_key(idempotency_key)
        request: dict[str, Any] = {
            "params": tuple(_query_pairs(query or {})) or None,
            "headers": headers,
            "content": None if body is None else _checked_body(body),
            "files": file and {"file": file},
        }
        for attempt in range(self.retries):
            try:
                return self._attempt(method, route, request, read, deadline)
            except TiebreakError as error:
                pause = _pause_after(error, attempt)
                if pause is None or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
        return self._attempt(method, route, request, read, deadline)

    def pages(self, route: str, query: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the records of a list, and fetch each page when it is needed."""
        query = {"page_size": 1000, **query}
        while True:
            page = self.send("GET", route, query=query)
            if not isinstance(page, dict) or "results" not in page:
                raise BadInput(f"{route} is not a list with pages.")
            yield from page["results"]
            if not page["next"]:
                return
            # Behind a gateway the link may name another host or scheme, where the token must not go.
            query["cursor"] = httpx2.URL(page["next"]).params["cursor"]

    def _attempt(
        self,
        method: str,
        route: str,
        request: dict[str, Any],
        read: Callable[[httpx2.Response], Answer],
        deadline: float,
    ) -> Answer:
        # Even at the deadline a request gets the time for a quick answer.
        seconds = min(self.timeout, max(deadline - time.monotonic(), CONNECT_SECONDS))
        timeout = httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
        url = f"{self.url}{API}/{route.strip('/')}/"
        try:
            with self.http.stream(method, url, timeout=timeout, **request) as response:
                if response.is_success:
                    return read(response)
                response.read()
                raise error_of_response(response, _retry_after(response))
        except httpx2.RequestError as error:
            raise Unavailable(f"No answer came from {self.url}: {str(error) or type(error).__name__}") from error


def to_json(value: Any) -> bytes:
    """Spell a value as JSON. It may hold dates, any mapping or collection, and numpy's numbers and arrays."""
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return list(value)
    raise TypeError(f"a value of the type {type(value).__name__} cannot be sent as JSON")


def _query_pairs(query: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Repeat a name for each item of a list, and as KEY=VALUE for each of a mapping. None is left out."""
    for name, value in query.items():
        if isinstance(value, Mapping):
            # An empty list is sent as an empty value, and refused: left out, the filter would let everything pass.
            yield from ((name, f"{key}={text}") for key, some in value.items() for text in _query_texts(some) or [""])
        elif value is not None:
            texts = _query_texts(value)
            if not texts and name not in MAY_BE_EMPTY:
                raise BadInput(f"{name} is an empty list. Give a value, or leave it out to take all.", field=name)
            yield from ((name, text) for text in texts)


def _query_texts(value: Any) -> list[str]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return [_query_text(item) for item in (value if is_list else [value])]


def _query_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else str(value)


def _checked_body(body: Any) -> bytes:
    try:
        return to_json(body)
    except (TypeError, ValueError) as error:
        raise BadInput(str(error)) from error


def _checked_key(given: str | None) -> str:
    if given is not None and not re.fullmatch("[!-~]{1,255}", given):
        raise BadInput("Give 1 to 255 ASCII characters with no spaces.", field="idempotency_key")
    return given or str(uuid.uuid4())


def _retry_after(response: httpx2.Response) -> float | None:
    """Read the header, which holds seconds or a date."""
    given = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
        return float(given)
    with suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(given) - datetime.now(UTC)).total_seconds(), 0)
    return None


def _pause_after(error: TiebreakError, attempt: int) -> float | None:
    """Return the seconds to wait before the next attempt, or None if there should be none."""
    if not isinstance(error, Unavailable) or error.status not in PASSING_STATUSES:
        return None
    if (asked := error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return None
    # At random, so that clients which failed together do not return together.
    return max(asked, min(FIRST_PAUSE * 2.0 ** min(attempt, 16), LONGEST_PAUSE) * random.uniform(0.75, 1))
