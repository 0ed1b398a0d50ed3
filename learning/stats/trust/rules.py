"""The thresholds of the trust checks. Settings import this, so it imports no mathematics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """Each is a project setting of the same name, explained in `learning.trust.options`."""

    min_seconds: float = 3.0
    max_seconds: float = 600.0
    unsure_tie: float = 0.3
    poor_score: float = 0.3
    train_on: str = "medium"
    score_agreement: float = 0.3
    score_gold: float = 0.3
    score_confidence: float = 0.2
    score_pace: float = 0.2
    pace_low: float = 5.0
    pace_high: float = 300.0
    trusted_votes: int = 10
    trusted_score: float = 0.7
    trusted_gold: float = 0.8
    trust_model: bool = True
