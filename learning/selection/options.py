"""The project settings that govern selection."""

from dataclasses import dataclass

from learning.stats.selection import DEFAULT_STRATEGY, RANDOM_SHARE, STRATEGIES
from tiebreak.projects.options import Options, option, register


@register
@dataclass(frozen=True)
class SelectionOptions(Options):
    title = "Selection"

    strategy: str = option(DEFAULT_STRATEGY, "What decides which comparisons are asked first.", choices=STRATEGIES)
    random_share: float = option(RANDOM_SHARE, "The share of the queue that is drawn at random.", high=1)
    batch_size: int = option(500, "Comparisons that each refit puts at the head of the queue.", low=1, high=5000)
    pool_depth: int = option(2, "The most comparisons drawn from a pool, for each response in it.", low=1, high=100)
