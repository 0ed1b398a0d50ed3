"""The strategies of selection and the reasons that they give. Settings import this, so it has no numpy."""

DEFAULT_STRATEGY = "hybrid"
RANDOM_SHARE = 0.1

# Why a comparison is queued. `Priorities.reason` indexes `REASON_CODES`.
REASONS = {
    "random": "Drawn at random, so that nothing is overlooked",
    "new_model": "One of its models has hardly any votes",
    "new_prompt": "Its prompt has no votes yet",
    "leaderboard": "It helps to settle the order of the models",
    "information_gain": "A vote would narrow the scores",
    "uncertainty": "Either response could win",
    "diversity": "It is unlike the comparisons asked so far",
    "disagreement": "Its annotators are split",
}
REASON_CODES = tuple(REASONS)

# The weight of each term in each strategy. Terms run from 0 to 1. "order" and "variance" are gains on the
# models' scores, and "strengths" is the gain on the two responses' own.
TERM_WEIGHTS = {
    "hybrid": {"order": 1.0, "strengths": 0.1, "disagreement": 0.1, "diversity": 0.05},
    "leaderboard": {"order": 1.0},
    "information_gain": {"variance": 1.0, "strengths": 0.25},
    "uncertainty": {"uncertainty": 1.0},
    "diversity": {"diversity": 1.0},
    # Among comparisons that nobody has split on, a close one is the likeliest to be next.
    "disagreement": {"disagreement": 1.0, "uncertainty": 0.1},
}
STRATEGIES = (*TERM_WEIGHTS, "random")
REASON_OF_TERM = {"order": "leaderboard", "variance": "information_gain", "strengths": "information_gain"}
