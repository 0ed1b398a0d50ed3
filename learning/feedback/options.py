"""The project settings that govern feedback."""

from dataclasses import dataclass

from tiebreak.projects.options import Options, option, register


@register
@dataclass(frozen=True)
class FeedbackOptions(Options):
    title = "Feedback"

    feedback_decay: str = option(
        "exponential",
        "How old thumbs fade. Steps are 1 under 7 days, 0.5 under 30, then 0.25.",
        choices=("exponential", "step", "none"),
    )
    feedback_half_life: float = option(
        7.0, "The days in which exponential decay halves a thumb.", low=0.001, high=10**5
    )
    decision_prompt_days: int = option(
        30,
        "The days for which a route or a model choice keeps its prompt for an outcome or a thumb. 0 stores none.",
        high=36_500,
    )
