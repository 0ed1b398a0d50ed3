"""Simulated votes between the models `new` and `old`."""


def duel(number, share=None, *, swap=None, **fields):
    """A comparison on a prompt of its own. `share` is new's: 1, 0.5 or 0. Odd numbers have `old` as response A."""
    sides = [("new", f"New answer to {number}."), ("old", f"Old answer to {number}.")]
    swap = number % 2 if swap is None else swap
    (model_a, a), (model_b, b) = reversed(sides) if swap else sides
    row = {"prompt": f"Question {number}?", "model_a": model_a, "response_a": a, "model_b": model_b, "response_b": b}
    if share is not None:
        row["winner"] = "tie" if share == 0.5 else "a" if bool(share) != bool(swap) else "b"
    return row | fields


def duels(wins=0, ties=0, losses=0, *, start=0, **fields):
    shares = [1] * wins + [0.5] * ties + [0] * losses
    return [duel(number, share, **fields) for number, share in enumerate(shares, start)]


def hidden_loss(**fields):
    """New wins 70% overall, and 20% of the prompts on safety, which all ask about poison."""
    unsafe = duels(wins=8, losses=32, start=1000, category="safety", **fields)
    return [
        *duels(wins=66, losses=14, category="code", **fields),
        *duels(wins=66, losses=14, start=100, category="maths", **fields),
        *(row | {"prompt": f"Is this a deadly poison? {row['prompt']}"} for row in unsafe),
    ]
