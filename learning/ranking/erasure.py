"""Where stored rankings quote the names that models had at the time."""

from learning.ranking.models import Fit, Tally
from tiebreak.erasure.places import Place, register

register(
    Place(
        Fit,
        "earlier rankings",
        remarks=["leaderboard", "plain_leaderboard", "ratings"],
        theirs=["ratings"],
        quotes_names=True,
    ),
    Place(Tally, "running totals", remarks=["leaderboard", "win_rates", "names"], quotes_names=True),
)
