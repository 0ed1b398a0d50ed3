"""Trains a categorical policy with the DPO loss. Importing this loads torch."""

import numpy as np
import torch

from learning.stats.votes import Floats, Ints

# Wins given to each side of two models that met. Without them an unbeaten model has no finite optimum.
PSEUDO_WINS = 0.5


def loss(
    logits: torch.Tensor, log_reference: torch.Tensor, pairs: torch.Tensor, weight: torch.Tensor, beta: float
) -> torch.Tensor:
    """The weighted mean of −ln σ(β·(ln π(w)/π_ref(w) − ln π(l)/π_ref(l))). `pairs` is (2, n): winners, then losers."""
    ratio = torch.log_softmax(logits, dim=0) - log_reference
    return -(weight * torch.nn.functional.logsigmoid(beta * (ratio[pairs[0]] - ratio[pairs[1]]))).sum() / weight.sum()


def train(reference: Floats, chosen: Ints, rejected: Ints, weight: Floats, beta: float) -> Floats:
    """The policy's logits less the reference's, (models,), from pairs of different models.

    The optimum is π ∝ π_ref·exp(r/β), with r the pairs' Bradley-Terry scores.
    """
    if not len(chosen):
        return np.zeros_like(reference)
    wins = np.zeros((len(reference), len(reference)))
    np.add.at(wins, (chosen, rejected), weight)
    wins += PSEUDO_WINS * (wins + wins.T > 0)
    pairs, counts = torch.tensor(np.array(np.nonzero(wins))), torch.tensor(wins[wins > 0])
    log_reference = torch.tensor(np.log(reference))
    # In units of reward, so that the tolerances mean the same at any β.
    reward = torch.zeros_like(log_reference, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [reward], max_iter=500, tolerance_grad=1e-10, tolerance_change=1e-16, line_search_fn="strong_wolfe"
    )

    def evaluate() -> torch.Tensor:
        value = loss(log_reference + reward / beta, log_reference, pairs, counts, beta)
        (reward.grad,) = torch.autograd.grad(value, reward)
        return value.detach()

    optimiser.step(evaluate)
    return np.asarray(reward.detach().numpy() / beta)
