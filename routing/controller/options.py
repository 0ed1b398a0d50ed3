"""The project settings that govern the controller."""

from dataclasses import dataclass

from tiebreak.projects.options import Options, option, register

MAX_SEED = 10**9
TOP_K = 5


@register
@dataclass(frozen=True)
class ControllerOptions(Options):
    title = "Controller"

    controller_epochs: int = option(30, "The most passes over the samples.", low=1, high=1000)
    controller_patience: int = option(
        4, "Stop after this many epochs with no better validation loss.", low=1, high=1000
    )
    controller_seed: int = option(0, "The same seed and samples give the same model.", high=MAX_SEED)
    controller_margin: float = option(0.002, "The gain in held-out score that a new version must bring.", high=1)
    controller_replay_size: int = option(8192, "The most live samples kept. The oldest leave first.", low=1, high=10**6)
    controller_replay_draw: int = option(2048, "The most live samples that one training run draws.", high=10**6)
