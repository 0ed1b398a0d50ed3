"""Fits each category's DPO policy over models, from the crowd's preference pairs and pairs of an up and a down."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from django.db.models import F

from annotations.models import PreferencePair
from learning.feedback.reliability import EventLog, Thumbs, estimates_by_model
from learning.stats.feedback import PRIOR, fit_dpo, kl_divergence, reference_policy, shifted_policy
from learning.stats.ranking.holdout import held_out
from learning.stats.votes import UNKNOWN, Floats
from tiebreak.db import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


class Pair(NamedTuple):
    chosen: str
    rejected: str
    weight: float
    # Decides whether the pair is held out. The crowd's pairs on one prompt share it.
    split_key: int


def fit_policy(
    project: Project, log: EventLog, beta: float, progress: Progress
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the policy's shifts from its reference, by category and model, and a report."""
    crowd, shifts, categories, all_correct = _crowd_pairs(project, log), {}, {}, []
    names = sorted({*log.categories, *crowd})
    for done, name in enumerate(names):
        progress(done, len(names), "Training the DPO policy")
        thumbs = log.categories.get(name)
        pairs = [*crowd[name], *(_thumb_pairs(log, thumbs) if thumbs else ())]
        if not pairs:
            continue
        known = estimates_by_model(log, thumbs) if thumbs else {}
        models = sorted({*known, *(pair.chosen for pair in pairs), *(pair.rejected for pair in pairs)})
        counts = [(known[one]["alpha"], known[one]["beta"]) if one in known else (PRIOR, PRIOR) for one in models]
        reference = reference_policy(*np.array(counts).T)
        shift, correct = _fit(models, reference, pairs, beta)
        policy = shifted_policy(reference, shift)
        all_correct += correct
        shifts[name] = dict(zip(models, shift.tolist(), strict=True))
        categories[name] = {
            **_accuracy(correct),
            "crowd_pairs": len(crowd[name]),
            "feedback_pairs": len(pairs) - len(crowd[name]),
            "kl": kl_divergence(policy, reference),
            "policy": dict(zip(models, policy.tolist(), strict=True)),
            "reference": dict(zip(models, reference.tolist(), strict=True)),
        }
    kl = float(np.mean([one["kl"] for one in categories.values()])) if categories else 0.0
    return shifts, {"beta": beta, **_accuracy(all_correct), "kl": kl, "categories": categories}


def _accuracy(correct: list[float]) -> dict[str, Any]:
    return {"held_out_pairs": len(correct), "held_out_accuracy": float(np.mean(correct)) if correct else None}


def _fit(models: list[str], reference: Floats, pairs: list[Pair], beta: float) -> tuple[Floats, list[float]]:
    """Return the shifts from all pairs, and 1, ½ or 0 for how a fit without the held-out pairs predicts each of those.

    It predicts by DPO's implicit reward, in which the reference, which has seen every thumb, cancels.
    """
    index = {model: at for at, model in enumerate(models)}
    chosen, rejected, keys = np.array([(index[pair.chosen], index[pair.rejected], pair.split_key) for pair in pairs]).T
    weight, held = np.array([pair.weight for pair in pairs]), held_out(keys, np.zeros_like(keys))
    trial = fit_dpo(reference, chosen[~held], rejected[~held], weight[~held], beta)
    margin = (beta * (trial[chosen[held]] - trial[rejected[held]])).round(6)
    return fit_dpo(reference, chosen, rejected, weight, beta), ((np.sign(margin) + 1) / 2).tolist()


def _thumb_pairs(log: EventLog, thumbs: Thumbs) -> list[Pair]:
    """Return the nearest pairs that set two named models against each other. Each weighs as its older thumb."""
    ups, downs = thumbs.pairs
    weights = np.minimum(thumbs.weight[ups], thumbs.weight[downs])
    columns = (thumbs.model[ups], thumbs.model[downs], weights, thumbs.pk[ups])
    return [
        Pair(log.models[good], log.models[bad], weight, pk)
        for good, bad, weight, pk in zip(*(column.tolist() for column in columns), strict=True)
        if good != bad and UNKNOWN not in (good, bad)
    ]


def _crowd_pairs(project: Project, log: EventLog) -> defaultdict[str, list[Pair]]:
    """Return the crowd's pairs by category. A prompt is sorted by the same keywords as an event."""
    named = PreferencePair.objects.filter(
        project=project, model_labelled=False, chosen__model__gt="", rejected__model__gt=""
    )
    prompt = ("chosen__prompt__key", "chosen__prompt__has_text", "chosen__prompt__category", "chosen__prompt__text")
    found: defaultdict[str, list[Pair]] = defaultdict(list)
    rows = named.exclude(chosen__model=F("rejected__model"))
    for page in bulk.pages(rows, "chosen__model", "rejected__model", *prompt):
        for pk, chosen, rejected, key, has_text, category, text in page:
            for name in log.sorter.sort(category, [text]):
                found[name].append(Pair(chosen, rejected, 1.0, int(key[:15], 16) if has_text else pk))
    return found
