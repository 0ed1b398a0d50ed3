"""Votes that a reward model learns quickly."""

from learning.reward.network.scoring import prompt_hash

GOOD, BAD = "Certainly, here is the answer", "Sorry, I cannot help you with this at all today"
TRIAL = {"prompt": "Unseen?", "response_a": GOOD, "response_b": BAD}
REWARD = "/api/v1/projects/study/reward/"


def vote(number, right=True, **fields):
    """The shorter response is the better one, and it changes sides."""
    sides = [f"{GOOD} {number}", f"{BAD} {number}"][:: 1 if number % 2 else -1]
    winner = "a" if bool(number % 2) == right else "b"
    return {"prompt": f"Question {number}?", "response_a": sides[0], "response_b": sides[1], "winner": winner, **fields}


def is_held_out(number):
    return prompt_hash(f"Question {number}?") % 5 == 0
