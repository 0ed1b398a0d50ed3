"""A DPO policy over models, kept as shifts from its reference. Using one needs no torch."""

import numpy as np
from scipy import special

from learning.stats.votes import Floats


def reference(alpha: Floats, beta: Floats) -> Floats:
    """Each model in proportion to its posterior mean."""
    mean = alpha / (alpha + beta)
    return np.asarray(mean / mean.sum())


def shifted(reference: Floats, shift: Floats) -> Floats:
    return np.asarray(special.softmax(np.log(reference) + shift))


def divergence(policy: Floats, reference: Floats) -> float:
    """KL(policy ‖ reference), in nats."""
    return max(float(special.rel_entr(policy, reference).sum()), 0.0)
