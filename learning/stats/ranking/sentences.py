"""What a leaderboard says in words: its verdict, its method and its warnings."""

import math
from collections.abc import Sequence

import numpy as np

from learning.stats.ranking.games import FEATURES, Games
from learning.stats.ranking.intervals import Uncertainty, t_quantile
from learning.stats.votes import UNKNOWN

FEW_PROMPTS = 30
FEW_PROMPTS_OF_A_MODEL = 5
# Past these, the gap is too small for an estimate of what it would take to mean anything.
MOST_VOTES = 1_000_000
GROWTHS = np.geomspace(1.01, 100, 200)
NAMES_SHOWN = 3


def describe_gap(names: Sequence[str], i: int, j: int, gap: float, uncertainty: Uncertainty, share: float) -> str:
    """Say that i leads j, or how much more data would show it if `gap`, which is not negative, stayed as it is.

    `share` is under 1 if more data would be rankings, whose pairs are worth that much.
    """
    a, b = names[i], names[j]
    if gap > uncertainty.margin(i, j):
        return f"{a} leads {b}"
    noise, by_prompt, by_annotator = map(float, uncertainty.parts(i, j))
    dof = uncertainty.dof[[i, j]].min()
    # More votes on the same prompts, by the same people, shrink only the noise.
    irreducible = by_annotator + (by_prompt if uncertainty.prompts else 0)
    variance = noise + by_prompt + by_annotator
    allowed = float(gap / t_quantile(dof)) ** 2 - irreducible
    if allowed > 0:
        information = 1 / (2 + 2 * math.cosh(gap)) / uncertainty.dispersion
        votes = (1 / allowed - 1 / (variance - irreducible)) / information
        if votes <= MOST_VOTES and share < 1:
            # A ranking of k links the two through each other response too, which makes k/2 times its pair's worth.
            return f"about {_roughly(votes * 2 / (3 - share), 'more ranking')} with both would settle {a} against {b}"
        if votes <= MOST_VOTES:
            return f"about {_roughly(votes, 'more vote')} would settle {a} against {b}"
    enough = GROWTHS[t_quantile(dof * GROWTHS) * np.sqrt(variance / GROWTHS) < gap]
    if not irreducible or not len(enough):
        return f"{a} and {b} are too close to tell apart"
    if uncertainty.prompts and by_prompt >= by_annotator:
        had = min(uncertainty.effective_prompts[[i, j]].min(), uncertainty.prompts)
        more, same = _roughly(had * (enough[0] - 1), "more prompt"), "on the same prompts"
    else:
        more, same = _roughly(uncertainty.annotators * (enough[0] - 1), "more annotator"), "by the same people"
    return f"about {more} would settle {a} against {b}, and more votes {same} would not"


def sentence(clauses: Sequence[str], names: Sequence[str]) -> str:
    text = "; ".join(clauses) + "."
    # A model's name keeps its case.
    return text if text.startswith(tuple(f"{name} " for name in names)) else text[0].upper() + text[1:]


def describe_method(games: Games, uncertainty: Uncertainty) -> str:
    clusters = []
    if uncertainty.prompts:
        clusters.append(f"by prompt ({_counted(uncertainty.prompts, 'prompt')})")
    if uncertainty.by_annotator is not None:
        clusters.append(f"by annotator ({_counted(uncertainty.annotators, 'annotator')})")
    rough = "" if uncertainty.exact else "Approximate "
    how = f"that treats {'votes' if games.ranking is None else 'tasks'} as independent"
    if clusters:
        how = f"clustered {' and '.join(clusters)}, with a small-sample correction and a t quantile"
    style = f" Scores are at equal {_listed(games.features)}." if games.features else ""
    ranked = "" if games.ranking is None else " The pairs of a ranking count together, as one witness."
    return f"{rough}95% intervals from a sandwich estimate {how}.{ranked}{style}"


def find_warnings(games: Games, uncertainty: Uncertainty, groups: int, style_wanted: bool) -> list[str]:
    warnings = []
    if groups > 1:
        warnings.append(
            f"The models fall into {groups:,} groups that never met, which are not comparable. "
            "Scores compare only within a group. Add votes between the groups."
        )
    unplaced = int(games.count[games.prompt == UNKNOWN].sum())
    thin = sorted(games.names[i] for i in np.flatnonzero(uncertainty.effective_prompts < FEW_PROMPTS_OF_A_MODEL))
    if not uncertainty.prompts:
        warnings.append("The votes name no prompts. If many share a prompt, the intervals are too narrow.")
    elif unplaced:
        together = "" if games.ranking is None else " except within a ranking"
        warnings.append(f"The prompt is unknown for {_counted(unplaced, 'vote')}, taken as independent{together}.")
    if 0 < uncertainty.prompts < FEW_PROMPTS:
        warnings.append(
            f"Only {_counted(uncertainty.prompts, 'prompt')}: with so few prompts the intervals are rough, "
            "and new prompts help more than new votes."
        )
    if uncertainty.prompts >= FEW_PROMPTS_OF_A_MODEL and thin:
        shown = thin if len(thin) <= NAMES_SHOWN else [*thin[:NAMES_SHOWN], f"{len(thin) - NAMES_SHOWN:,} more"]
        warnings.append(f"The votes on {_listed(shown)} rest on very few prompts.")
    if style_wanted and not games.features:
        warnings.append(
            f"Style control changed nothing: the responses have no texts, or never differ in {_listed(FEATURES)}."
        )
    return warnings


def _roughly(number: float, noun: str) -> str:
    """Round up to two significant figures, and add the noun."""
    unit = 10 ** max(len(str(int(number))) - 2, 0)
    return _counted(max(math.ceil(number / unit), 1) * unit, noun)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
