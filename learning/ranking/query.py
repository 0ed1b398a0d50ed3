"""What the command, the API and the admin page may ask of a leaderboard."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from tiebreak.errors import BadInput
from tiebreak.text import shorten

HELP = {
    "plain": "Count every vote alike, and ties as half wins.",
    "style_control": "Discount length, lists, headers and bold.",
    "category": "Use only this category's votes.",
    "since": "Use only votes from this day (YYYY-MM-DD, in UTC) or ISO time on.",
    "until": "Use only votes up to and including this day or time.",
    "win_rates": "Add the leading models' win rates against each other.",
}


@dataclass(frozen=True)
class Query:
    plain: bool = False
    style_control: bool = False
    category: str = ""
    since: str = ""
    until: str = ""
    # Two models to set head to head.
    a: str = ""
    b: str = ""
    win_rates: bool = False

    def __post_init__(self) -> None:
        start, end = self.period
        if start > end:
            raise BadInput(f"since ({self.since}) is after until ({self.until}).", field="since")
        if bool(self.a) != bool(self.b) or (self.a and self.a == self.b):
            raise BadInput("Name two different models to set head to head.", field="b")

    @property
    def period(self) -> tuple[float, float]:
        """In seconds since 1970, both ends included."""
        return (
            _moment(self.since, "since", time.min) if self.since else float("-inf"),
            _moment(self.until, "until", time.max) if self.until else float("inf"),
        )

    @property
    def is_stored(self) -> bool:
        """Whether a refit has kept all that it asks for."""
        narrowed = self.style_control or self.category or self.since or self.until
        return not (narrowed or self.a or (self.plain and self.win_rates))


def _moment(text: str, field: str, time_of_day: time) -> float:
    try:
        try:
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        except ValueError:
            moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{field}={shorten(text)}: give a day as YYYY-MM-DD, or an ISO time.", field=field) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
