"""Leaderboards of slices of the votes, for a project and a file alike. The caller fits trust once, on all votes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from annotations.slices import Slicer, Where
from learning.stats.ranking.leaderboard import Ranking
from learning.stats.ranking.standings import Leaderboard
from learning.stats.votes import Bools, Ints

NO_VOTE_PASSES = "No vote passes all the filters."
# Ranks the votes at these positions.
Ranker = Callable[[Ints], tuple[Ranking, Leaderboard]]


class Slices:
    """The votes that pass some filters, and their slices. Making it refuses an unknown field or value.

    `ids` ascend, and are those that the slicer gives to the votes.
    """

    def __init__(self, slicer: Slicer, ids: Ints, where: Where, by: Sequence[str]) -> None:
        self.ids, among = ids, slicer.select(where)
        self.groups = {name: slicer.split(name, among) for name in by}
        self.chosen: Bools = np.full(len(ids), among is None)
        self.chosen[self._positions(among or ())] = True

    def parts(self) -> Iterator[tuple[str, str, Ints]]:
        """Yield the field and the value of each slice that has any `chosen` vote, with those votes' positions."""
        for name, groups in self.groups.items():
            for value, votes in groups.items():
                positions = self._positions(votes)
                if len(positions := positions[self.chosen[positions]]):
                    yield name, value, positions

    def boards(self, rank: Ranker, versus: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """Yield the board of each of `parts`, with a `matchup` if it ranks both of `versus`."""
        for name, value, positions in self.parts():
            ranking, board = rank(positions)
            has_both = versus and {model["name"] for model in board["models"]}.issuperset(versus)
            yield {"by": name, "value": value, **board, **({"matchup": ranking.matchup(*versus)} if has_both else {})}

    def _positions(self, votes: Collection[int]) -> Ints:
        return np.searchsorted(self.ids, np.sort(np.fromiter(votes, np.int64, len(votes))))
