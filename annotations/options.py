"""The project settings that govern collecting."""

from dataclasses import dataclass

from tiebreak.projects.options import Options, option, register

ASK = ("optional", "required", "off")


@register
@dataclass(frozen=True)
class CollectingOptions(Options):
    title = "Collecting"

    overlap: int = option(3, "Votes wanted on each comparison, each from a different annotator.", low=1, high=1000)
    lease_seconds: int = option(900, "How long a comparison is held for the annotator who has it.", low=1, high=10**7)
    scale: str = option("graded", "graded has seven points; simple is A, tie or B.", choices=("graded", "simple"))
    confidence: str = option("optional", "Whether annotators say how sure they are.", choices=ASK)
    reason: str = option("optional", "Whether annotators say why.", choices=ASK)
    count_model_votes: bool = option(False, "Count model-labelled votes in results, beside people's.")


@register
@dataclass(frozen=True)
class CheckOptions(Options):
    title = "Gold and other checks"

    gold_rate: float = option(0.1, "The share of tasks that are gold; twice that for watched annotators.", high=1)
    repeat_share: float = option(0.2, "Repeats with the sides swapped, as a share of gold_rate.", high=1)
    qualification_size: int = option(0, "Gold comparisons that a newcomer answers first. 0 is no round.", high=100)
    qualification_pass: float = option(0.7, "The share of the round that they must get right.", high=1)
