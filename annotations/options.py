"""The project settings that govern collecting."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from annotations.criteria import EXAMPLE, Criterion, clean_list
from tiebreak.errors import BadInput
from tiebreak.projects.options import Options, list_option, option, register

ASK = ("optional", "required", "off")


@register
@dataclass(frozen=True)
class CollectingOptions(Options):
    title = "Collecting"

    overlap: int = option(3, "Votes wanted on each comparison, each from a different annotator.", low=1, high=1000)
    max_overlap: int = option(0, "Ask for more votes, up to this many, while they are split. 0 is never.", high=1000)
    consensus_probability: float = option(0.9, "How sure a consensus must be to need no more votes.", low=0.5, high=1)
    lease_seconds: int = option(900, "How long a comparison is held for the annotator who has it.", low=1, high=10**7)
    scale: str = option("graded", "graded has seven points; simple is A, tie or B.", choices=("graded", "simple"))
    confidence: str = option("optional", "Whether annotators say how sure they are.", choices=ASK)
    reason: str = option("optional", "Whether annotators say why.", choices=ASK)
    show_reasoning: bool = option(False, "Show annotators the reasoning that came with a response.")

    @property
    def ceiling(self) -> int:
        """Return the most votes that one comparison may want."""
        return max(self.overlap, self.max_overlap)


@register
@dataclass(frozen=True)
class TaskOptions(Options):
    title = "The task"

    task: str = option("pair", "pair compares two responses; rank orders several.", choices=("pair", "rank"))
    rank_size: int = option(4, "The most responses in one ranking.", low=3, high=8)
    criteria: Sequence[dict[str, Any]] = list_option(f"Questions beside the overall one, as {EXAMPLE}.", clean_list)
    rewrites: bool = option(False, "Let annotators edit the better response, for a curator to accept.")

    def check(self) -> None:
        if self.task == "rank" and self.criteria:
            raise BadInput("A ranking answers one question. Criteria need task=pair.", field="criteria")

    @property
    def asked(self) -> list[Criterion]:
        return [Criterion(one["name"], one["question"], one.get("veto", False)) for one in self.criteria]

    @property
    def vetoes(self) -> list[str]:
        return [one.name for one in self.asked if one.veto]


@register
@dataclass(frozen=True)
class BudgetOptions(Options):
    title = "Budget"

    budget_votes: int = option(0, "The most votes to collect, checks included. 0 is no limit.")
    budget_money: float = option(0.0, "The most to spend, at price_per_vote. 0 is no limit.")
    price_per_vote: float = option(0.0, "What one vote costs.", high=10**6)
    currency: str = option("USD", "Shown beside amounts.")

    def check(self) -> None:
        if self.budget_money and not self.price_per_vote:
            raise BadInput("A budget in money needs a price_per_vote above 0.", field="price_per_vote")
        if len(self.currency) > 8:
            raise BadInput("Give a currency of up to 8 characters, such as EUR.", field="currency")

    @property
    def limit(self) -> int | None:
        """Return the lower of the two budgets, in votes, or None if neither is set."""
        limits = [self.budget_votes] if self.budget_votes else []
        if self.budget_money:
            # As exact fractions: in floats, 0.3 would buy only two votes at 0.1.
            limits.append(Fraction(str(self.budget_money)) // Fraction(str(self.price_per_vote)))
        return min(limits, default=None)


@register
@dataclass(frozen=True)
class CheckOptions(Options):
    title = "Gold and other checks"

    gold_rate: float = option(0.1, "The share of tasks that are gold; twice that for watched annotators.", high=1)
    repeat_share: float = option(0.2, "Repeats with the sides swapped, as a share of gold_rate.", high=1)
    qualification_size: int = option(0, "Gold comparisons that a newcomer answers first. 0 is no round.", high=100)
    qualification_pass: float = option(0.7, "The share of the round that they must get right.", high=1)
