"""The project settings that govern the reward model."""

from dataclasses import dataclass

from tiebreak.projects.options import Options, option, register


@register
@dataclass(frozen=True)
class RewardOptions(Options):
    title = "Reward model"

    reward_epochs: int = option(40, "The most passes over the votes.", low=1, high=1000)
    reward_patience: int = option(10, "Stop after this many epochs with no better validation loss.", low=1, high=1000)
    reward_learning_rate: float = option(0.02, "The peak of the learning-rate schedule.", low=1e-6, high=1)
    reward_curriculum: bool = option(False, "Start with the clearest comparisons, and add the closer ones gradually.")
    reward_seed: int = option(0, "The same seed and votes give the same model.")
    reward_margin: float = option(0.002, "The drop in held-out log loss that a new version must bring.", high=1)
    reward_doubts: int = option(25, "The most comparisons that its doubts send to adjudication.", high=1000)
