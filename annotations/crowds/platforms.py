"""What crowd platforms put in a link's query, and where they take a code back."""

from collections.abc import Mapping
from dataclasses import dataclass

ID_LENGTH = 128
PROLIFIC_ID = "PROLIFIC_PID"
PROLIFIC_RETURN = "https://app.prolific.com/submissions/complete?cc={code}"
# Prolific's names, then MTurk's.
STUDY_PARAMETERS = ("STUDY_ID", "hitId")
SESSION_PARAMETERS = ("SESSION_ID", "assignmentId")
# MTurk's assignmentId for someone who is looking at a task and has not accepted it.
MTURK_PREVIEW = "ASSIGNMENT_ID_NOT_AVAILABLE"


@dataclass(frozen=True)
class Arrival:
    """The ids that came with a link. One that is missing or unusable is empty."""

    worker_id: str
    study_id: str
    session_id: str

    @property
    def is_preview(self) -> bool:
        return self.session_id == MTURK_PREVIEW


def read_arrival(query: Mapping[str, object], id_parameter: str) -> Arrival:
    def first_id(*names: str) -> str:
        return next(filter(is_id, (str(query.get(name, "")).strip() for name in names)), "")

    return Arrival(first_id(id_parameter), first_id(*STUDY_PARAMETERS), first_id(*SESSION_PARAMETERS))


def is_id(text: str) -> bool:
    """Tell an id from a placeholder that the platform left unfilled, which would put every worker in one account."""
    return 0 < len(text) <= ID_LENGTH and text.isprintable() and not {"{", "}"} & set(text)


def default_return_url(id_parameter: str) -> str:
    return PROLIFIC_RETURN if id_parameter == PROLIFIC_ID else ""
