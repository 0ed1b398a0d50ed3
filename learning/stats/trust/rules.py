"""The thresholds of the trust checks and the flags that they raise. Settings import this, so it has no numpy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """Each field is a project setting of the same name, explained in `learning.options`."""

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


FLAGS = {
    "random": "Votes at random",
    "one_sided": "Keeps to one side",
    "always_tie": "Nearly always ties",
    "inverted": "Votes against the others",
    "favours_model": "Favours a model",
    "favours_length": "Goes by length",
    "swarm": "Part of a swarm",
    "too_fast": "Too fast",
    "fails_gold": "Fails gold",
    "inconsistent": "Inconsistent",
}
