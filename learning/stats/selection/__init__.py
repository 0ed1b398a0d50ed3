"""Which comparisons to ask for: `drawing.draw_pairs` makes candidates and `choosing.prioritise` orders them.

Settings import this, so it imports no mathematics.
"""

STRATEGIES = ("hybrid", "leaderboard", "information_gain", "uncertainty", "diversity", "disagreement", "random")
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
