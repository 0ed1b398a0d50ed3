"""Trains a candidate, puts it to the gate, and settles what becomes of the batches."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from annotations.changes import data_revision
from learning.encoder.encoders import Pin, load_encoder, pin
from learning.stats import gate
from learning.versions.lineage import Lineage
from learning.versions.models import WITHDRAWN, ModelVersion
from learning.versions.serving import clean_version, last_served
from learning.versions.swapping import GATE, Candidate, review, submit
from routing.router import engine
from routing.router.batches import State, mark
from routing.router.gathering import Gathered, Given, gather
from routing.router.joining import Entry
from routing.router.models import KIND
from routing.router.options import RouterOptions
from routing.router.prices import Prices, prices_of
from routing.router.serving import build, policy_of
from routing.router.trial import Trial
from routing.router.vectors import Table
from tiebreak.jobs.context import JobContext
from tiebreak.text import shorten


@dataclass(frozen=True)
class Plan:
    """What a request may say. None leaves it to the project's settings."""

    margin: float | None = None
    min_new_rows: int | None = None
    filter_source: str | None = None
    encoder: str | None = None
    no_calibrator_update: bool = False
    dry_run: bool = False
    # Only a dry run has prices that are not stored.
    prices: Prices = field(default_factory=dict)


def encoder_for(asked: str | None, active: ModelVersion | None) -> Pin:
    return pin(asked or (str(active.pin) if active else ""))


class Retraining:
    """One run. Unless it is a dry one, the caller holds the project's router lock."""

    def __init__(self, job: JobContext, plan: Plan, given: Given) -> None:
        self.job, self.plan, self.given, project = job, plan, given, job.project
        options, saved = RouterOptions.of(project), project.pk is not None
        self.lineage = Lineage.begin(project)
        # A tainted version is no rival, even if a curator has it serve. The next one is then trained as the first was.
        self.active = clean_version(project, KIND) if saved else None
        self.revision = data_revision(project) if saved else ""
        last = last_served(project, KIND) if saved else None
        self.encoder = encoder_for(plan.encoder, last)
        self.prices = prices_of(project) | plan.prices
        self.source = options.router_filter_source if plan.filter_source is None else plan.filter_source
        self.settings = engine.Settings(
            policy_of(project, {}),
            margin=options.router_margin if plan.margin is None else plan.margin,
            min_new_rows=options.router_min_new_rows if plan.min_new_rows is None else plan.min_new_rows,
            update_calibrators=not plan.no_calibrator_update,
        )
        # A router that a withdrawal has stopped must come back, even if a model's price is missing.
        stopped = last is not None and self.active is None
        self.data: Gathered = gather(project, given, self.source, self.prices, job.progress, lenient=stopped)
        self.counts = self.data.counts
        terms = [
            asdict(self.settings),
            self.encoder,
            self.prices,
            sorted(options.models),
            self.active and self.active.pk,
        ]
        # Equal for two runs that would judge the same rows alike.
        self.terms = hashlib.blake2b(json.dumps(terms).encode(), digest_size=8).hexdigest()

    @property
    def has_news(self) -> bool:
        return self.counts["untried_rows"] >= max(self.settings.min_new_rows, 1)

    def run(self) -> dict[str, Any]:
        result = self._decide()
        return {**result, **self.counts, "dry_run": self.plan.dry_run}

    def _decide(self) -> dict[str, Any]:
        if refusal := self._refusal():
            return self._submit(engine.Retrained(None, refusal, False, {}), [])
        entries = self._encodable(self.data.reference + self.data.production)
        self.table = Table(entries, self.job.progress, store=not self.plan.dry_run)
        if self.active is None:
            return self._first()
        before = build(self.active)
        return self._challenge(before.router, before.encoder, self.data.used)

    def _first(self) -> dict[str, Any]:
        """The reference rows give the first version, and any production rows then face the gate against it."""
        rows = self.table.rows(self.data.reference + self.data.production, self.encoder)
        found, used = engine.retrain(rows, None, self.prices, self.settings, self._progress), self.data.used
        if not found.router or not found.metrics["waiting_rows"]:
            return self._submit(found, used)
        trusted = [place for place in used if self.data.batches[place].reference]
        first = self._submit(found, trusted)
        if not self.plan.dry_run:
            if not first["swapped"]:
                return first
            self.active = self.job.project.versions.get(kind=KIND, number=first["version"])
        second = self._challenge(found.router, self.encoder, [place for place in used if place not in trusted])
        # Whoever brings a file asks what became of that file.
        about_second = second["swapped"] or (self.given.production is not None and self.counts["paired"])
        reason = f"{first['reason']} Then, with the production rows: {second['reason']}"
        chosen = second if about_second else first
        return {**chosen, "reason": reason, "first_version": first["version"], "quarantined": second["quarantined"]}

    def _challenge(self, rival: engine.Router, rival_encoder: Pin, used: list[int]) -> dict[str, Any]:
        trial = Trial(
            self.data, self.table, self.encoder, rival, rival_encoder, self.prices, self.settings, self._progress
        )
        found = trial.run()
        self.data = self.data.without(trial.faults)
        return self._submit(found, used, trial.faults)

    def _refusal(self) -> gate.Verdict | None:
        """Why nothing need be encoded or trained."""
        data, needed = self.data, self.settings.min_new_rows
        if not data.reference and not data.production:
            return gate.Verdict(gate.NO_DATA, "There are no rows to learn from.")
        if self.active is None or self.counts["untried_rows"] >= needed:
            return None
        offered = self.given.production is not None
        if offered and not any(self.counts[name] for name in ("paired", "quarantined_lines")):
            return gate.Verdict(gate.NO_DATA, "The file gives no row to learn from.")
        tried = self.job.project.gate_decisions.filter(kind=KIND, metrics__has_key="terms").order_by("pk").last()
        # A run on data that has since been withdrawn says nothing of the rows that are left.
        void = tried and (tried.decision == WITHDRAWN or (tried.version and tried.version.withdrawn))
        if tried and not void and tried.metrics["terms"] == self.terms:
            reason = f"There are {self.counts['untried_rows']:,} new rows, and a retrain needs {needed:,}."
            return gate.Verdict(gate.BELOW_THRESHOLD, reason)
        return None

    def _encodable(self, entries: list[Entry]) -> list[Entry]:
        """Where the reference rows bring embeddings that the encoder cannot match, bare texts are of no use."""
        embedded = [entry for entry in entries if entry.line.size]
        bare = len(entries) - len(embedded)
        if not bare or not embedded or not all(entry.line.size for entry in self.data.reference):
            return entries
        if load_encoder(self.encoder).size == embedded[0].line.size:
            return entries
        self.counts["without_embedding"] = bare
        return embedded

    def _lineage(self, found: engine.Retrained) -> Lineage:
        lineage = self.lineage.plus(self.data.sources(reference_only=bool(found.metrics.get("waiting_rows"))))
        if self.active and not self.settings.update_calibrators:
            return lineage.plus(Lineage.of(self.active).rows)
        return lineage

    def _progress(self, share: float, step: str) -> None:
        self.job.progress(round(100 * share), 100, step)

    def _submit(self, found: engine.Retrained, used: list[int], faults: dict[int, str] | None = None) -> dict[str, Any]:
        """Record the decision, settle the batches at the places `used`, and quarantine those in `faults`."""
        job, verdict, candidate, faults = self.job, found.verdict, None, faults or {}
        if unpriced := shorten(", ".join(self.data.unpriced), 200):
            verdict = replace(verdict, reason=f"{verdict.reason} Left out for want of a price: {unpriced}.")
        if found.router:
            settings = {**asdict(self.settings), "filter_source": self.source, "embedding_size": found.router.size}
            metrics = found.metrics | {"terms": self.terms}
            candidate = Candidate(
                found.router.to_arrays(), self.encoder, self.revision, settings, metrics, self._lineage(found)
            )
        # Where a filter hid some of a batch's rows, those have not been judged, so it is only passed over.
        blamed = [str(self.data.batches[place]) for place in faults if place not in self.data.cut]
        if passed_over := [str(self.data.batches[place]) for place in faults if place in self.data.cut]:
            left_out = f"Left out: the rows from {self.source} in {shorten(', '.join(passed_over), 500)}."
            verdict = replace(verdict, reason=f"{verdict.reason} {left_out}")
        if blamed:
            label = "It would quarantine" if self.plan.dry_run else "Quarantined"
            verdict = replace(verdict, reason=f"{verdict.reason} {label}: {shorten(', '.join(blamed), 500)}.")
        if self.plan.dry_run:
            result = submit(job, KIND, verdict, candidate, against=self.active, dry_run=True)
            return result | {"held": found.hold, "quarantined": blamed}
        with job.commit():
            result = submit(job, KIND, verdict, candidate, against=self.active, hold=found.hold)
            version = job.project.versions.filter(kind=KIND, number=result["version"]).first()
            for place in used:
                batch = self.data.batches[place]
                if place in faults and place in self.data.cut:
                    batch.judged_sources = sorted({*batch.judged_sources, self.source})
                    mark(batch, State.NEW, f"Its rows from {self.source} were left out. {faults[place]}")
                elif place in faults:
                    mark(batch, State.QUARANTINED, faults[place])
                elif not candidate or result["decision"] == WITHDRAWN or batch.state == State.ACCEPTED:
                    continue
                elif place in self.data.cut and batch.state == State.NEW:
                    batch.judged_sources = sorted({*batch.judged_sources, self.source})
                    mark(batch, State.NEW, f"Only its rows from {', '.join(batch.judged_sources)} have been judged.")
                else:
                    mark(batch, State.ACCEPTED if result["swapped"] else State.TRIED, result["reason"], version)
            if faults:
                review(job.project, actor=GATE)
        return result | {"held": found.hold and version is not None, "quarantined": blamed}
