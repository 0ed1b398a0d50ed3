"""The last step of a refit: store the annotators' profiles, the votes' classes and the preference pairs.

Only rows that differ are written. The caller holds the project's refit lock.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from annotations.curation import suspend_automatically
from annotations.ledger import left_out
from annotations.models import Annotator, AnnotatorProfile, CriterionPair, Judgment, PreferencePair
from annotations.votes import CLASSES
from learning.options import TrustOptions
from learning.refit.load import LoadedVotes
from learning.stats.consensus import Consensus
from learning.stats.trust.assessment import Assessment
from learning.stats.trust.findings import Finding, find_faults, json_number
from learning.stats.trust.mixture import KINDS
from learning.tables import Table, sync_rows
from tiebreak.db import bulk
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project
from tiebreak.webhooks.events import emit, listeners
from tiebreak.webhooks.models import Event

COUNTS = ("votes", "compared", "gold_seen", "repeats")
RATES = ("agreement", "gold_rate", "consistency", "confidence", "seconds")
ANNOUNCED = ("flags", "reasons", "votes", "weight", "risk")
CRITERION_COLUMNS = ("criterion", "comparison", "chosen", "rejected", "margin", "probability", "votes")
# So that the order of a sum never makes a row count as changed.
PAIR_DECIMALS = 9


def store_trust(job: JobContext, loaded: LoadedVotes, trust: Assessment) -> int:
    """Store the profiles and classes, suspend annotators if the settings say so, and return how many are flagged."""
    options = TrustOptions.of(job.project)
    findings = find_faults(loaded.votes, trust)
    profiles = {pk: _profile(trust, who, findings[who]) for who, pk in enumerate(loaded.annotator_ids.tolist())}
    _store_profiles(job, profiles)
    _store_classes(job, loaded, trust)
    if options.auto_suspend:
        judged = {pk: one for pk, one in profiles.items() if one["verdict"] != "uncertain"}
        suspects = {pk: one for pk, one in judged.items() if one["model_weight"] < options.suspend_below}
        with job.commit():
            suspend_automatically(job.project, {pk: "; ".join(one["reasons"]) for pk, one in suspects.items()})
    return sum(bool(finding.flags) for finding, heard in zip(findings, trust.decisions.heard, strict=True) if heard)


def store_pairs(job: JobContext, loaded: LoadedVotes, by_people: Consensus, by_judges: Consensus | None) -> int:
    """Store the preference pairs, which exports read, and return how many rows changed."""

    def joined(name: str) -> Any:
        return np.concatenate([getattr(one, name) for one in (by_people, by_judges) if one is not None])

    wanted: Table = {
        "pk": loaded.comparison_ids[joined("comparison")],
        "chosen": loaded.response_ids[joined("chosen")],
        "rejected": loaded.response_ids[joined("rejected")],
        "margin": joined("margin").round(PAIR_DECIMALS),
        "probability": joined("probability").round(PAIR_DECIMALS),
        "votes": joined("votes"),
    }
    wanted["model_labelled"] = np.arange(len(wanted["pk"])) >= len(by_people)
    return sync_rows(job, PreferencePair, wanted, "Storing pairs")


def store_criterion_pairs(job: JobContext, loaded: LoadedVotes, found: Mapping[str, Consensus]) -> None:
    """Store each criterion's pairs, which its export and the veto read."""
    wanted = set[tuple[Any, ...]]()
    for name, pairs in found.items():
        columns = (
            *(loaded.comparison_ids[pairs.comparison], loaded.response_ids[pairs.chosen]),
            *(loaded.response_ids[pairs.rejected], pairs.margin.round(PAIR_DECIMALS)),
            *(pairs.probability.round(PAIR_DECIMALS), pairs.votes),
        )
        wanted.update((name, *row) for row in zip(*(column.tolist() for column in columns), strict=True))
    pages = bulk.pages(CriterionPair.objects.filter(project=job.project), *CRITERION_COLUMNS)
    stored = {tuple(row): pk for page in pages for pk, *row in page}
    stale = {row[:2]: pk for row, pk in stored.items() if row not in wanted}
    # A changed pair is replaced in one transaction, so that no export finds a veto missing.
    for rows in bulk.chunks(sorted(wanted - stored.keys())):
        with bulk.short_write(), job.commit():
            CriterionPair.objects.filter(pk__in=[stale.pop(row[:2]) for row in rows if row[:2] in stale]).delete()
            bulk.insert(CriterionPair, CRITERION_COLUMNS, rows, project=job.project)
    for keys in bulk.chunks(stale.values()):
        with bulk.short_write(), job.commit():
            CriterionPair.objects.filter(pk__in=keys).delete()


def _profile(trust: Assessment, who: int, finding: Finding) -> dict[str, Any]:
    records = trust.records
    return {
        **{name: int(getattr(records, name)[who]) for name in COUNTS},
        **{name: json_number(getattr(records, name)[who]) for name in RATES},
        "spread": records.spread[who].astype(int).tolist(),
        "score": json_number(trust.score[who]),
        "trusted": bool(trust.trusted[who]),
        "vouched": bool(trust.vouched[who]),
        "kinds": dict(zip(KINDS, trust.mixture.kinds[who].round(2).tolist(), strict=True)),
        "model_weight": float(trust.model_weight[who]),
        "weight": float(trust.weight[who]),
        **vars(finding),
    }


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
            _announce_flagged(job.project, newly_flagged)


def _store_classes(job: JobContext, loaded: LoadedVotes, trust: Assessment) -> None:
    changed = trust.classes != loaded.classes
    done, total = 0, int(changed.sum())
    for number, name in enumerate(CLASSES):
        for chunk in bulk.chunks(loaded.judgment_ids[np.flatnonzero(changed & (trust.classes == number))].tolist()):
            job.progress(done, total, "Storing the votes' classes")
            with bulk.short_write(), job.commit():
                Judgment.objects.filter(pk__in=chunk).update(quality=name)
            done += len(chunk)


def _announce_flagged(project: Project, profiles: Mapping[int, Mapping[str, Any]]) -> None:
    """Tell webhooks of newly flagged annotators whose votes still count, in the transaction that stores them."""
    if not profiles or not listeners(project, Event.ANNOTATOR_FLAGGED):
        return
    heard = Annotator.objects.filter(pk__in=list(profiles)).exclude(pk__in=left_out(project))
    for pk, name in heard.order_by("pk").values_list("pk", "name"):
        facts = {fact: profiles[pk][fact] for fact in ANNOUNCED}
        emit(project, Event.ANNOTATOR_FLAGGED, {"annotator": {"id": pk, "name": name}, **facts})
