"""Picks whole prompts whose rows add up to a wanted number. It imports no Django."""

from collections.abc import Sequence

# A test set this near its size, as a share of it, is not worth a less random choice of prompts.
NEAR_ENOUGH = 0.02


def hold_out(sizes: Sequence[int], wanted: float, *, needs_test: bool, needs_train: bool) -> set[int]:
    """Return the places of the prompts to hold out, given each one's number of rows in a random order.

    Each prompt is taken in turn if it fits. Then single prompts are added, put back or exchanged while that comes
    closer. `needs_test` and `needs_train` say that a side has no prompt yet, so that it must get one if it can.
    """
    held, missing = set(), wanted
    for place, size in enumerate(sizes):
        if size <= missing:
            held.add(place)
            missing -= size
    while abs(missing) > NEAR_ENOUGH * wanted and (move := _best_exchange(sizes, held, missing)):
        missing += sum(sizes[place] if place in held else -sizes[place] for place in move)
        held ^= move
    if len(sizes) >= needs_test + needs_train and sizes:
        smallest = min(range(len(sizes)), key=sizes.__getitem__)
        if (needs_test and not held) or (needs_train and len(held) == len(sizes)):
            held ^= {smallest}
    return held


def _best_exchange(sizes: Sequence[int], held: set[int], missing: float) -> set[int]:
    """Return up to one prompt of each side, whose changing sides comes closest. It is empty if none comes closer."""
    # One prompt stands for all of its size, and the size 0 for no prompt.
    entering: dict[int, set[int]] = {0: set()}
    leaving: dict[int, set[int]] = {0: set()}
    for place, size in enumerate(sizes):
        (leaving if place in held else entering).setdefault(size, {place})
    exchanges = ((more, less) for less in leaving for more in entering)
    more, less = min(exchanges, key=lambda exchange: abs(missing - (exchange[0] - exchange[1])))
    return entering[more] | leaving[less]
