"""Stores what the trust model found: profiles, classes and automatic suspensions."""

import math
from typing import Any

import numpy as np

from annotations.curating import suspend_automatically
from annotations.models import AnnotatorProfile, Judgment
from annotations.votes import CLASSES
from learning.loading import LoadedVotes
from learning.stats.trust.assessment import Assessment
from learning.stats.trust.findings import Finding, find_faults
from learning.stats.trust.kinds import KINDS
from learning.trust.announcing import announce_flagged
from learning.trust.options import TrustOptions
from tiebreak import bulk
from tiebreak.jobs.context import JobContext

COUNTS = ("votes", "compared", "gold_seen", "repeats")
RATES = ("agreement", "gold_rate", "consistency", "confidence", "seconds")
DECIMALS = 6


def store_trust(job: JobContext, loaded: LoadedVotes, result: Assessment) -> int:
    """Write only what differs, and return how many annotators are flagged. The caller holds the refit lock."""
    options = TrustOptions.of(job.project)
    findings = find_faults(loaded.votes, result)
    profiles = {pk: _profile(result, who, findings[who]) for who, pk in enumerate(loaded.annotator_ids.tolist())}
    _store_profiles(job, profiles)
    _store_classes(job, loaded, result)
    if options.auto_suspend:
        judged = {pk: one for pk, one in profiles.items() if one["verdict"] != "uncertain"}
        suspects = {pk: one for pk, one in judged.items() if one["model_weight"] < options.suspend_below}
        with job.commit():
            suspend_automatically(job.project, {pk: "; ".join(one["reasons"]) for pk, one in suspects.items()})
    return sum(bool(finding.flags) for finding, heard in zip(findings, result.decisions.heard, strict=True) if heard)


def _profile(result: Assessment, who: int, finding: Finding) -> dict[str, Any]:
    records = result.records
    return {
        **{name: int(getattr(records, name)[who]) for name in COUNTS},
        **{name: _rate(getattr(records, name)[who]) for name in RATES},
        "spread": records.spread[who].astype(int).tolist(),
        "score": _rate(result.score[who]),
        "trusted": bool(result.trusted[who]),
        "vouched": bool(result.vouched[who]),
        "kinds": dict(zip(KINDS, result.mixture.kinds[who].round(2).tolist(), strict=True)),
        "model_weight": float(result.model_weight[who]),
        "weight": float(result.weight[who]),
        **vars(finding),
    }


def _rate(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), DECIMALS)


def _store_profiles(job: JobContext, profiles: dict[int, dict[str, Any]]) -> None:
    if not profiles:
        return
    names = list(next(iter(profiles.values())))
    rows = AnnotatorProfile.objects.filter(project=job.project).values("pk", *names)
    stored = {row.pop("pk"): row for row in rows}
    changed = [pk for pk, profile in profiles.items() if stored.get(pk) != profile]
    flagged_before = {pk for pk, profile in stored.items() if profile["flags"]}
    for chunk in bulk.chunks(changed, 200):
        newly_flagged = {pk: profiles[pk] for pk in chunk if profiles[pk]["flags"] and pk not in flagged_before}
        with bulk.short_write(), job.commit():
            AnnotatorProfile.objects.bulk_create(
                [AnnotatorProfile(pk=pk, project=job.project, **profiles[pk]) for pk in chunk],
                update_conflicts=True,
                unique_fields=["annotator"],
                update_fields=names,
            )
            announce_flagged(job.project, newly_flagged)


def _store_classes(job: JobContext, loaded: LoadedVotes, result: Assessment) -> None:
    changed = result.classes != loaded.classes
    done, total = 0, int(changed.sum())
    for number, name in enumerate(CLASSES):
        for chunk in bulk.chunks(loaded.judgment_ids[np.flatnonzero(changed & (result.classes == number))].tolist()):
            job.progress(done, total, "Storing the votes' classes")
            with bulk.short_write(), job.commit():
                Judgment.objects.filter(pk__in=chunk).update(quality=name)
            done += len(chunk)
