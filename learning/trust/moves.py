"""How two leaderboards differ."""

from typing import Any

from learning.stats.standings import Leaderboard, Standing


def compare_boards(before: Leaderboard, after: Leaderboard) -> list[dict[str, Any]]:
    """Every model, in the later order. Rank and rating are None on a board that lacks it."""
    old, new = ({one["name"]: one for one in board["models"]} for board in (before, after))
    return [
        {"name": name, **_place("before", old.get(name)), **_place("after", new.get(name))} for name in {**new, **old}
    ]


def moved(models: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [one for one in models if one["rank_before"] != one["rank_after"]]


def _place(when: str, standing: Standing | None) -> dict[str, Any]:
    return {f"rank_{when}": standing and standing["rank"], f"rating_{when}": standing and standing["rating"]}
