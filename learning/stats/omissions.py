"""Which votes a result leaves out, why, and what would bring them back."""

import numpy as np
from numpy.typing import NDArray

from annotations.votes import Omission, list_omissions
from learning.stats.standings import Leaderboard
from learning.stats.votes import UNKNOWN, VOTE, Bools, Votes, are_rivals, sum_by

# Each reason in words, and its remedy. A vote is left out for the first that holds.
REASONS = {
    "judge": ("by judge models", "To count them, turn on the setting count_model_votes."),
    "excluded": ("by excluded annotators", "To count them, reinstate their annotators."),
    "gold": ("on gold comparisons", "To count them, retire the gold."),
    "ruled": ("replaced by a ruling", "A plain ranking counts them."),
    "swarm": ("by a swarm of accounts", "To count them, trust their annotators, or rank plainly (--plain)."),
    "distrusted": ("by annotators of weight 0", "To count them, trust their annotators, or rank plainly (--plain)."),
    "too_quick": ("cast too quickly", "To count them, lower the setting min_seconds (for rank, --min-seconds)."),
    "low_class": ("of too low a class", "To count them, lower the setting train_on, or rank plainly (--plain)."),
    "no_confidence": ("with a confidence of 0", "A plain ranking (--plain) counts them."),
    "no_rivals": ("not between two different named models", "Give model_a and model_b when you import."),
}
CODES = {reason: code for code, reason in enumerate(REASONS, 1)}
# A plain ranking leaves out only what comes up to this reason.
PLAIN = CODES["gold"]
MODELS_NAMED = 5


def first_reasons(votes: Votes, **holds: Bools) -> NDArray[np.int8]:
    """Return for each vote the code of the first reason that holds, or 0. Checks and rulings have none."""
    codes = np.select(list(holds.values()), [CODES[reason] for reason in holds], 0)
    return np.asarray(codes * (votes.purpose == VOTE), np.int8)


def count_omissions(votes: Votes, omitted: NDArray[np.int8]) -> list[Omission]:
    """Return each reason that left votes out, the commonest first."""
    counts = sum_by(omitted.astype(np.int64), votes.count, len(REASONS) + 1)[1:].astype(int).tolist()
    found = [
        Omission(reason=reason, votes=count, why=why, remedy=remedy)
        for (reason, (why, remedy)), count in zip(REASONS.items(), counts, strict=True)
    ]
    return sorted((one for one in found if one["votes"]), key=lambda one: -one["votes"])


def account_for(
    board: Leaderboard, votes: Votes, omitted: NDArray[np.int8] | None = None, *, plain: bool = False
) -> Leaderboard:
    """Add to a board which of `votes` it leaves out, and warn of the models that it lacks for that."""
    if omitted is None and board["votes"] == votes.count.sum():
        return {**board, "left_out": []}
    omitted = np.zeros(len(votes), np.int8) if omitted is None else omitted * ~(plain & (omitted > PLAIN))
    unranked = (omitted == 0) & (votes.purpose == VOTE) & ~are_rivals(votes.model_a, votes.model_b)
    omitted = np.where(unranked, CODES["no_rivals"], omitted).astype(np.int8)
    left_out = count_omissions(votes, omitted)
    if not board["models"]:
        note = f"No vote counts: {list_omissions(left_out)}. {left_out[0]['remedy']}" if left_out else board["note"]
        return {**board, "left_out": left_out, "note": note}
    ranked = {model["name"] for model in board["models"]}
    voted_on = np.union1d(votes.model_a[omitted > 0], votes.model_b[omitted > 0])
    missing = [model for model in voted_on[voted_on != UNKNOWN].tolist() if votes.models[model] not in ranked]
    warnings = []
    if missing:
        theirs = np.isin(votes.model_a, missing) | np.isin(votes.model_b, missing)
        why = count_omissions(votes, omitted * theirs)
        names = ", ".join(votes.models[model] for model in missing[:MODELS_NAMED])
        more = f" and {len(missing) - MODELS_NAMED:,} more" * (len(missing) > MODELS_NAMED)
        warnings.append(
            f"Not ranked: {names}{more}. Their votes are left out: {list_omissions(why)}. {why[0]['remedy']}"
        )
    return {**board, "left_out": left_out, "warnings": [*warnings, *board["warnings"]]}
