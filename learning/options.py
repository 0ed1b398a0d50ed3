"""The project settings that govern the ranking, trust, selection and judge models."""

from dataclasses import dataclass, fields
from typing import Any

from django.dispatch import receiver

from annotations.options import TaskOptions
from annotations.votes import Quality, training_classes
from learning.stats.selection.strategies import DEFAULT_STRATEGY, RANDOM_SHARE, STRATEGIES
from learning.stats.trust.rules import Rules
from tiebreak.errors import BadInput
from tiebreak.projects.configuration import settings_changing
from tiebreak.projects.models import Project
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
        """Return the half-life in seconds, or None if votes do not decay."""
        return self.half_life_days * 86_400 if self.update_mode == STREAMING else None


@register
@dataclass(frozen=True)
class TrustOptions(Options):
    title = "Trust"

    trust_model: bool = option(Rules.trust_model, "Weigh votes by the trust model. If off, it only flags.")
    auto_suspend: bool = option(False, "Suspend annotators whom the model is sure about, unless a curator has decided.")
    suspend_below: float = option(0.05, "The weight under which they are suspended.", high=0.5)
    train_on: str = option(
        Rules.train_on, "The worst class of vote that counts.", choices=training_classes(Quality.SPAM)
    )
    min_seconds: float = option(
        Rules.min_seconds, "A quicker vote has two signals against it. Short responses and a good record need less."
    )
    max_seconds: float = option(Rules.max_seconds, "A slower vote has one signal against it.")
    unsure_tie: float = option(Rules.unsure_tie, "A tie with less confidence has one signal against it.", high=1)
    poor_score: float = option(
        Rules.poor_score, "A lower quality score is two signals against a distrusted annotator's votes.", high=1
    )
    score_agreement: float = option(Rules.score_agreement, "Agreement's weight in the quality score.", high=1)
    score_gold: float = option(Rules.score_gold, "The gold pass rate's weight in the quality score.", high=1)
    score_confidence: float = option(Rules.score_confidence, "Mean confidence's weight in the quality score.", high=1)
    score_pace: float = option(Rules.score_pace, "Pace's weight in the quality score.", high=1)
    pace_low: float = option(Rules.pace_low, "A good pace is a mean of at least this many seconds.")
    pace_high: float = option(Rules.pace_high, "A good pace is a mean of at most this many seconds.")
    trusted_votes: int = option(Rules.trusted_votes, "Votes needed to be trusted, or to be judged at all.", low=1)
    trusted_score: float = option(Rules.trusted_score, "The quality score needed to be trusted.", high=1)
    trusted_gold: float = option(Rules.trusted_gold, "The gold pass rate needed to be trusted.", high=1)

    def check(self) -> None:
        for low, high in (("min_seconds", "max_seconds"), ("pace_low", "pace_high")):
            if getattr(self, low) > getattr(self, high):
                raise BadInput(f"{low} cannot be above {high} ({getattr(self, high):g}).", field=low)

    @property
    def rules(self) -> Rules:
        return Rules(**{field.name: getattr(self, field.name) for field in fields(Rules)})


@register
@dataclass(frozen=True)
class SelectionOptions(Options):
    title = "Selection"

    strategy: str = option(DEFAULT_STRATEGY, "What decides which comparisons are asked first.", choices=STRATEGIES)
    random_share: float = option(RANDOM_SHARE, "The share of the queue that is drawn at random.", high=1)
    batch_size: int = option(500, "Comparisons that each refit puts at the head of the queue.", low=1, high=5000)
    pool_depth: int = option(2, "The most comparisons drawn from a pool, for each response in it.", low=1, high=100)


@register
@dataclass(frozen=True)
class JudgeOptions(Options):
    title = "Judge models"

    settle_agreement: float = option(
        0.0,
        "Let judges give the training label where they agree with people at least this often, such as 0.9. 0 is never.",
        high=0.99,
    )

    def check(self) -> None:
        if 0 < self.settle_agreement <= 0.5:
            raise BadInput("Guessing agrees half the time. Give more than 0.5, or 0.", field="settle_agreement")


@receiver(settings_changing)
def refuse_settling_past_a_veto(project: Project, **signal: Any) -> None:
    if JudgeOptions.of(project).settle_agreement and TaskOptions.of(project).vetoes:
        raise BadInput(
            "People are not asked about what judges settle, so a veto could not stop it. Give settle_agreement=0, or "
            "no veto.",
            field="settle_agreement",
        )
