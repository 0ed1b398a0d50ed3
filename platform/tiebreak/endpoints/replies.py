"""What an endpoint's answer means: a model's message, or why there is none and whether to try again."""

import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

import orjson

from tiebreak import chat
from tiebreak.endpoints.models import Outcome, Usage
from tiebreak.errors import BadInput
from tiebreak.text import shorten, storable_values

ERROR_LENGTH = 300
MAX_TOKENS = 10**9
FINISHES = {"length": Outcome.CUT, "content_filter": Outcome.FILTERED}
UNSUPPORTED = re.compile(r"unsupported|(?:not|n't) support|unrecognized|unknown (?:param|field|arg)", re.IGNORECASE)
# What each status says of the endpoint as a whole. No other request would fare better.
LASTING = {
    401: "The server refused the key",
    402: "The account has run out of money",
    404: "The server has no such model or route. Check the model's name, and that the URL ends in /v1",
    405: "The server takes no chat completions at this URL. It usually ends in /v1",
}
NO_QUOTA = 402


class Advice(Enum):
    """What to do about a call that failed."""

    GIVE_UP = auto()
    RETRY = auto()
    # Retry after a pause in all the endpoint's calls.
    PAUSE = auto()
    # Retry, and stop the run if that fails too.
    RECONNECT = auto()
    STOP = auto()


@dataclass
class Reply:
    outcome: Outcome
    # With its reasoning apart. It is None unless the model answered.
    message: chat.Message | None = None
    finish_reason: str = ""
    usage: Usage | None = None
    # False where the server surely charged nothing.
    billable: bool = True
    cost: float | None = None
    error: str = ""
    advice: Advice = Advice.GIVE_UP
    # The seconds that the server asked us to wait, and the parameter that it refused.
    wait: float | None = None
    refused: str = ""

    def record(self) -> tuple[Any, ...]:
        """Return the `CALL_COLUMNS`."""
        prompt, completion, _ = self.usage or (None, None, None)
        return self.outcome.value, self.finish_reason, prompt, completion, self.cost, self.error


def failure(error: str, advice: Advice = Advice.GIVE_UP, *, billable: bool = False) -> Reply:
    return Reply(Outcome.FAILED, error=shorten(error, ERROR_LENGTH), advice=advice, billable=billable)


def decode(content: bytes) -> dict[str, Any]:
    """Return an answer's JSON object, or an empty one if it has none."""
    try:
        body = storable_values(orjson.loads(content))
    except (orjson.JSONDecodeError, RecursionError):
        return {}
    # Gemini puts its error in a list.
    return _object(body[0] if isinstance(body, list) and body else body)


def read_reply(status: int, headers: Mapping[str, str], body: dict[str, Any], sent: Collection[str]) -> Reply:
    """Read the answer to a request with the optional parameters `sent`. A status of 200 proves nothing."""
    if not 200 <= status < 300:
        return _refusal(status, headers, body.get("error") or body, sent)
    choices, usage = body.get("choices"), read_usage(_object(body.get("usage")))
    choice = _object(choices[0]) if isinstance(choices, list) and choices else {}
    finish = shorten(choice.get("finish_reason") or "", 32)
    if (error := body.get("error") or choice.get("error")) or finish == "error":
        late = _refusal(status_of_late_error(error), headers, error, sent)
        return replace(late, finish_reason=finish, usage=usage, billable=True)
    if finish in FINISHES:
        return Reply(FINISHES[finish], finish_reason=finish, usage=usage)
    try:
        (message,) = chat.read_messages([{"content": None, **choice["message"], "role": "assistant"}], "The answer")
    except (KeyError, TypeError, ValueError) as fault:
        cause = str(fault) if isinstance(fault, BadInput) else "The answer is not a chat completion. Check the URL."
        return replace(failure(cause, billable=True), usage=usage)
    message = chat.separate_reasoning(message)
    message.pop("name", None)
    if not chat.plain_text(message).strip():
        return Reply(Outcome.EMPTY, finish_reason=finish, usage=usage)
    return Reply(Outcome.ANSWERED, message, finish, usage)


def status_of_late_error(error: Any) -> int:
    """Return the real status of an error that came with status 200. It is in the code, if anywhere."""
    code = str(_object(error).get("code"))
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 502


def _refusal(status: int, headers: Mapping[str, str], error: Any, sent: Collection[str]) -> Reply:
    facts = _object(error)
    said = error if isinstance(error, str) else str(facts.get("message") or facts.get("detail") or "")
    kinds, wait = {str(facts.get(name)) for name in ("code", "type")}, _seconds_to_wait(headers)
    quoted = f" It said: {said}" if said else ""
    if "content_filter" in kinds:
        return Reply(Outcome.FILTERED, billable=False)
    if 300 <= status < 400:
        return failure(f"The server answered {status}. Redirects are not followed: give the final URL.", Advice.STOP)
    if "insufficient_quota" in kinds:
        status, wait = NO_QUOTA, None
    if status in LASTING and not (status == NO_QUOTA and wait is not None):
        return failure(f"{LASTING[status]}.{quoted}", Advice.STOP)
    if status in (400, 422) and UNSUPPORTED.search(" ".join([said, *kinds])):
        named = sorted((name for name in sent if name in said), key=said.index)
        if refused := facts["param"] if str(facts.get("param")) in sent else next(iter(named), ""):
            return replace(failure(f"The model refuses the parameter {refused}.{quoted}", Advice.STOP), refused=refused)
    advice = Advice.GIVE_UP
    if headers.get("x-should-retry") != "false" and (status in (NO_QUOTA, 408, 409, 429) or status >= 500):
        advice = Advice.PAUSE if status == 429 or wait is not None else Advice.RETRY
    # A gateway that gave up waiting may have left the model running.
    return replace(failure(f"The server answered {status}.{quoted}", advice, billable=status in (504, 524)), wait=wait)


def _seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None


def read_usage(given: dict[str, Any]) -> Usage | None:
    """Return the tokens, or None if they are unknown. Some servers write zeros for that."""
    cached = _object(given.get("prompt_tokens_details")).get("cached_tokens") or 0
    counts: list[Any] = [given.get("prompt_tokens"), given.get("completion_tokens"), cached]
    if not all(isinstance(count, int) and 0 <= count < MAX_TOKENS for count in counts) or not any(counts):
        return None
    return Usage(counts[0], counts[1], min(cached, counts[0]))


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
