"""The project settings that govern when and how the ranking is updated."""

from dataclasses import dataclass

from tiebreak.projects.options import Options, option, register

ONLINE, MINI_BATCH, FULL_BATCH, STREAMING = MODES = ("online", "mini-batch", "full-batch", "streaming")


@register
@dataclass(frozen=True)
class RankingOptions(Options):
    title = "Ranking"

    update_mode: str = option(
        ONLINE, "Update after each vote, each batch, on a schedule, or each vote with older ones fading.", choices=MODES
    )
    batch_votes: int = option(32, "In mini-batch mode, the votes that make a batch.", low=1, high=10_000)
    refit_minutes: int = option(60, "In full-batch mode, how long votes wait for a refit; 0 means by hand.", high=10**6)
    half_life_days: float = option(30.0, "In streaming mode, the age at which a vote counts half.", low=0.001)
    reward_beta: float = option(0.1, "A response's reward is this times its strength.", high=1000)

    @property
    def half_life(self) -> float | None:
        """In seconds, if votes decay."""
        return self.half_life_days * 86_400 if self.update_mode == STREAMING else None
