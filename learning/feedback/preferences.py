"""Fits each category's DPO policy to the crowd's pairs and to pairs of an up and a down."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from django.db.models import F

from annotations.models import PreferencePair
from learning.feedback.loading import Log, Thumbs
from learning.feedback.reliability import by_model
from learning.stats.feedback import policy
from learning.stats.feedback.posteriors import PRIOR
from learning.stats.holdout import held_out
from learning.stats.votes import UNKNOWN, Floats
from tiebreak import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


class Pair(NamedTuple):
    chosen: str
    rejected: str
    weight: float
    # Decides whether the pair is held out. The crowd's pairs on one prompt share it.
    lot: int


def fit_policy(project: Project, log: Log, beta: float, progress: Progress) -> tuple[dict[str, Any], dict[str, Any]]:
    """The shifts, by category and model, and a report."""
    crowd, shifts, categories, marks = _crowd_pairs(project, log), {}, {}, []
    names = sorted({*log.categories, *crowd})
    for done, name in enumerate(names):
        progress(done, len(names), "Training the DPO policy")
        thumbs = log.categories.get(name)
        pairs = [*crowd[name], *(_thumb_pairs(log, thumbs) if thumbs else ())]
        if not pairs:
            continue
        known = by_model(log, thumbs) if thumbs else {}
        models = sorted({*known, *(pair.chosen for pair in pairs), *(pair.rejected for pair in pairs)})
        counts = [(known[one]["alpha"], known[one]["beta"]) if one in known else (PRIOR, PRIOR) for one in models]
        reference = policy.reference(*np.array(counts).T)
        shift, right = _fit(models, reference, pairs, beta)
        chances = policy.shifted(reference, shift)
        marks += right
        shifts[name] = dict(zip(models, shift.tolist(), strict=True))
        categories[name] = {
            **_accuracy(right),
            "crowd_pairs": len(crowd[name]),
            "feedback_pairs": len(pairs) - len(crowd[name]),
            "kl": policy.divergence(chances, reference),
            "policy": dict(zip(models, chances.tolist(), strict=True)),
            "reference": dict(zip(models, reference.tolist(), strict=True)),
        }
    kl = float(np.mean([one["kl"] for one in categories.values()])) if categories else 0.0
    return shifts, {"beta": beta, **_accuracy(marks), "kl": kl, "categories": categories}


def _accuracy(marks: list[float]) -> dict[str, Any]:
    return {"held_out_pairs": len(marks), "held_out_accuracy": float(np.mean(marks)) if marks else None}


def _fit(models: list[str], reference: Floats, pairs: list[Pair], beta: float) -> tuple[Floats, list[float]]:
    """Shifts from all the pairs, and a mark for each held-out pair from a fit without those.

    The mark goes by DPO's implicit reward, in which the reference, which has seen every thumb, cancels.
    """
    from learning.stats.feedback import dpo

    place = {model: at for at, model in enumerate(models)}
    chosen, rejected, lots = np.array([(place[pair.chosen], place[pair.rejected], pair.lot) for pair in pairs]).T
    weight, held = np.array([pair.weight for pair in pairs]), held_out(lots, np.zeros_like(lots))
    trial = dpo.train(reference, chosen[~held], rejected[~held], weight[~held], beta)
    lead = (beta * (trial[chosen[held]] - trial[rejected[held]])).round(6)
    return dpo.train(reference, chosen, rejected, weight, beta), ((np.sign(lead) + 1) / 2).tolist()


def _thumb_pairs(log: Log, thumbs: Thumbs) -> list[Pair]:
    """Those of the recency pairs that set two named models against each other. A pair is as old as its older half."""
    ups, downs = thumbs.pairs
    weights = np.minimum(thumbs.weight[ups], thumbs.weight[downs])
    columns = (thumbs.model[ups], thumbs.model[downs], weights, thumbs.pk[ups])
    return [
        Pair(log.models[good], log.models[bad], weight, pk)
        for good, bad, weight, pk in zip(*(column.tolist() for column in columns), strict=True)
        if good != bad and UNKNOWN not in (good, bad)
    ]


def _crowd_pairs(project: Project, log: Log) -> defaultdict[str, list[Pair]]:
    """A prompt is sorted as an event is."""
    named = PreferencePair.objects.filter(project=project, chosen__model__gt="", rejected__model__gt="")
    prompt = ("chosen__prompt__key", "chosen__prompt__has_text", "chosen__prompt__category", "chosen__prompt__text")
    found: defaultdict[str, list[Pair]] = defaultdict(list)
    rows = named.exclude(chosen__model=F("rejected__model"))
    for page in bulk.pages(rows, "chosen__model", "rejected__model", *prompt):
        for pk, chosen, rejected, key, has_text, category, text in page:
            for name in log.sorter.sort(category, [text]):
                found[name].append(Pair(chosen, rejected, 1.0, int(key[:15], 16) if has_text else pk))
    return found
