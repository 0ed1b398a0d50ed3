"""The settings of a simulated study. The command and the API build their options from them, so it has no numpy."""

from dataclasses import dataclass, field, fields
from typing import Any

from learning.stats.selection.strategies import DEFAULT_STRATEGY, RANDOM_SHARE, STRATEGIES
from tiebreak.errors import BadInput

MAX_RESPONSES = 1_000_000
# Votes times runs, which is what the time depends on.
MAX_WORK = 300_000


def _number(default: float, explanation: str, low: float = 0, high: float = 1) -> Any:
    return field(default=default, metadata={"help": explanation, "low": low, "high": high})


@dataclass(frozen=True)
class Study:
    votes: int = _number(2000, "The budget, gold and qualification answers included.", 10, 100_000)
    strategy: str = field(
        default=DEFAULT_STRATEGY, metadata={"help": "What to compare with random selection.", "choices": STRATEGIES}
    )
    models: int = _number(20, "Models to rank.", 2, 200)
    model_spread: float = _number(1.0, "The standard deviation of their true scores, in log-odds.", 0.01, 10)
    prompts: int = _number(200, "Prompts.", 1, 100_000)
    responses: int = _number(0, "Models that answer each prompt. 0 is all of them.", 0, 200)
    response_spread: float = _number(0.5, "How far a response strays from its model's score.", 0, 10)
    annotators: int = _number(20, "The size of the crowd. Those of no kind below are honest.", 1, 1000)
    random_voters: float = _number(0.1, "The share of annotators who vote at random.")
    inverted_voters: float = _number(0.0, "The share who pick the worse response.")
    left_voters: float = _number(0.0, "The share who always pick the left.")
    overlap: int = _number(1, "Votes wanted on each comparison.", 1, 20)
    max_overlap: int = _number(0, "Ask for more, up to this many, while they are split. 0 is never.", 0, 20)
    consensus_probability: float = _number(0.9, "How sure a consensus must be to need no more votes.", 0.5)
    random_share: float = _number(RANDOM_SHARE, "The share of comparisons that any strategy draws at random.")
    gold_rate: float = _number(0.1, "The share of tasks that are gold.", high=0.5)
    qualification_size: int = _number(0, "Gold comparisons that a newcomer answers first.", high=100)
    rounds: int = _number(20, "How often trust and priorities are refitted.", 1, 100)
    runs: int = _number(5, "Simulated studies to average, each with other models and another crowd.", 1, 50)
    seed: int = _number(0, "The first run's seed.", high=2**31 - 1)

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            raise BadInput(f"strategy must be one of {', '.join(STRATEGIES)}, not {self.strategy!r}.")
        for one in fields(self):
            if "low" in one.metadata:
                self._check_number(one.name, one.type is int, one.metadata["low"], one.metadata["high"])
        rules = {
            "The shares of random, inverted and left voters must add up to 1 at most.": (
                self.random_voters + self.inverted_voters + self.left_voters <= 1 + 1e-9
            ),
            "responses must be 0, or from 2 to the number of models.": 2 <= self.pool <= self.models,
            "max_overlap must be 0, or at least overlap.": not 0 < self.max_overlap < self.overlap,
            "overlap cannot exceed annotators: nobody votes twice on a comparison.": self.overlap <= self.annotators,
            f"prompts times responses must be {MAX_RESPONSES:,} at most.": self.prompts * self.pool <= MAX_RESPONSES,
            f"votes times runs must be {MAX_WORK:,} at most.": self.votes * self.runs <= MAX_WORK,
            "The qualification round would use up all the votes.": (
                self.annotators * self.qualification_size < self.votes
            ),
        }
        for message, kept in rules.items():
            if not kept:
                raise BadInput(message)

    @property
    def pool(self) -> int:
        """Return how many models answer each prompt."""
        return self.responses or self.models

    def _check_number(self, name: str, whole: bool, low: float, high: float) -> None:
        value = getattr(self, name)
        if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
            kind = "a whole number" if whole else "a number"
            raise BadInput(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}.")
