"""The vote in a comparison's row."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from annotations import criteria
from annotations.formats.answers import KEY, OTHER_SIDE, parse_criteria
from annotations.keys import content_key
from annotations.votes import PURPOSES, REACHES, STRONGEST, WINNERS, Purpose
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.text import shorten

SHOWN_LEFT = {"": False, "a": False, "b": True, "unknown": None}
# An id of this form is the vote's key. Any other only tells the rows of one file apart.
VOTE_ID = KEY
MAX_COUNT = 10**9
# Looking up an enum's member for each row is slow.
VOTE, RULING, CRITERIA = Purpose.VOTE.value, Purpose.RULING.value, Purpose.CRITERIA.value


class Spooled:
    """A dataclass that is pickled as its values alone, which halves the time to load it."""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(vars(self).values())


@dataclass
class VoteRow(Spooled):
    """A vote, in the row's own order of A and B."""

    preference: int
    graded: bool
    both_bad: bool
    flipped: bool | None
    annotator: str
    count: int
    confidence: float | None
    seconds: float | None
    time: datetime | None
    reason: str
    vote_id: str
    revises: str
    annotator_kind: str
    purpose: str
    reached_by: str = ""
    # These are as `Judgment` stores them.
    criteria: str = ""
    ranking: str = ""
    rewrite: str = ""
    rewritten: str = ""
    review: str = ""
    # Whether the ranking's key was made from the row, and is not one that a project has given it.
    ranking_is_made: bool = False
    # Its file's place in the import, since two files may give their rankings the same names.
    file: int = 0

    def mirrored(self) -> "VoteRow":
        """Return the same vote with A and B the other way round."""
        return replace(
            self,
            preference=-self.preference,
            flipped=None if self.flipped is None else not self.flipped,
            criteria=criteria.mirrored(self.criteria),
            rewritten=OTHER_SIDE[self.rewritten],
        )


def place_in_ranking(vote: VoteRow, prompt: str, name: str) -> None:
    """Give a vote the key of the ranking that has this name, among its annotator's rankings for a prompt."""
    vote.ranking, vote.ranking_is_made = content_key("ranking", prompt, vote.annotator, name), True


def parse_vote(record: dict[str, Any]) -> VoteRow | None:
    """Return a row's vote, if it has one. Most rows lack most fields, and looking first is faster than reading."""
    preference = values.whole_number(record, "preference", -STRONGEST, STRONGEST)
    winner = values.label(record, "winner").lower()
    answers = parse_criteria(record["criteria"]) if "criteria" in record else ""
    is_overall = preference is not None or bool(winner)
    if not (is_overall or answers):
        return None
    if winner and winner not in WINNERS:
        raise BadInput(f"winner must be a, b, tie or both_bad, not {shorten(winner)!r}")
    if winner and preference is not None and (preference * WINNERS[winner] <= 0 and (preference or WINNERS[winner])):
        raise BadInput(f"preference {preference} contradicts winner {winner!r}; a positive preference favours a")
    shown_left, vote_id = values.label(record, "shown_left").lower(), values.label(record, "vote_id")
    if shown_left not in SHOWN_LEFT:
        raise BadInput(f"shown_left must be a, b or unknown, not {shorten(shown_left)!r}")
    purpose = values.choice(record, "purpose", PURPOSES)
    if not is_overall or purpose == CRITERIA:
        _check_criteria_only(purpose, answers, preference or WINNERS.get(winner, 0))
        purpose, preference, winner = CRITERIA, 0, ""
    annotator, kind = values.label(record, "annotator"), values.choice(record, "annotator_kind", values.ANNOTATOR_KINDS)
    if purpose == RULING:
        annotator = ""
    elif kind == "model" and not annotator:
        raise BadInput("a judge model's vote needs the model's name; give annotator in the row, or --annotator NAME")
    return VoteRow(
        preference=WINNERS[winner] if preference is None else preference,
        graded=preference is not None and winner != "both_bad",
        both_bad=winner == "both_bad",
        flipped=SHOWN_LEFT[shown_left],
        annotator=annotator,
        annotator_kind=kind,
        purpose=purpose,
        reached_by=values.choice(record, "reached_by", REACHES) if record.get("reached_by") else "",
        count=("count" in record and values.whole_number(record, "count", 1, MAX_COUNT)) or 1,
        confidence=values.number(record, "confidence", 0, 1) if "confidence" in record else None,
        seconds=values.number(record, "seconds", 0, 10**9) if "seconds" in record else None,
        time=values.moment(record, "time") if "time" in record else None,
        reason=("reason" in record and values.text(record, "reason")) or "",
        vote_id=vote_id,
        # Other files may use a column of this name for other things.
        revises=revises if isinstance(revises := record.get("revises"), str) and VOTE_ID.fullmatch(revises) else "",
        criteria=answers,
    )


def _check_criteria_only(purpose: str, answers: str, preference: int) -> None:
    if purpose not in (VOTE, CRITERIA):
        raise BadInput(f"an answer whose purpose is {purpose} needs a winner or a preference")
    if preference or not answers:
        raise BadInput("an answer whose purpose is criteria has criteria, and favours neither side overall")
