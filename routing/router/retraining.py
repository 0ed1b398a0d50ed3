"""Trains a candidate, puts it to the gate, and settles what becomes of the batches."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from annotations.changes import data_revision
from learning.encoder.encoders import configured_encoder, load_encoder
from learning.stats import gate
from learning.versions.lineage import Lineage
from learning.versions.models import WITHDRAWN, ModelVersion
from learning.versions.serving import clean_version, last_served
from learning.versions.swapping import GATE, Candidate, review, submit
from routing.router import engine
from routing.router.batches import State, mark, suspects
from routing.router.gathering import Gathered, Given, gather
from routing.router.joining import Entry
from routing.router.models import KIND, Batch
from routing.router.options import RouterOptions
from routing.router.prices import Prices, prices_of
from routing.router.serving import build, policy_of
from routing.router.vectors import rows_of, vectors_of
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


def encoder_for(asked: str | None, active: ModelVersion | None) -> str:
    return asked or (active.encoder if active else configured_encoder())


class Retraining:
    """One run. Unless it is a dry one, the caller holds the project's router lock."""

    def __init__(self, job: JobContext, plan: Plan, given: Given) -> None:
        self.job, self.plan, self.given, project = job, plan, given, job.project
        options, saved = RouterOptions.of(project), project.pk is not None
        self.lineage = Lineage.begin(project)
        # A tainted version is no rival, even if a curator has it serve. The next one is then trained as the first was.
        self.active = clean_version(project, KIND) if saved else None
        self.revision = data_revision(project) if saved else ""
        self.encoder = encoder_for(plan.encoder, last_served(project, KIND) if saved else None)
        self.prices = prices_of(project) | plan.prices
        self.source = options.router_filter_source if plan.filter_source is None else plan.filter_source
        self.settings = engine.Settings(
            policy_of(project, {}),
            margin=options.router_margin if plan.margin is None else plan.margin,
            min_new_rows=options.router_min_new_rows if plan.min_new_rows is None else plan.min_new_rows,
            update_calibrators=not plan.no_calibrator_update,
        )
        self.data: Gathered = gather(project, given, self.source, self.prices, job.progress)
        self.counts = dict(self.data.counts)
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
        lines, store = [entry.line for entry in entries], not self.plan.dry_run
        rows = rows_of(entries, vectors_of(lines, self.encoder, self.job.progress, store=store))
        if self.active is None:
            return self._first(rows)
        before = build(self.active)
        vectors = None
        if before.encoder != self.encoder:
            vectors = vectors_of(lines, before.encoder, self.job.progress, store=store)
        found = engine.retrain(rows, before.router, self.prices, self.settings, self._progress, active_vectors=vectors)
        return self._submit(found, self.data.used)

    def _first(self, rows: engine.Rows) -> dict[str, Any]:
        """The reference rows give the first version, and any production rows then face the gate against it."""
        found = engine.retrain(rows, None, self.prices, self.settings, self._progress)
        if not found.metrics.get("waiting_rows"):
            return self._submit(found, self.data.used)
        first = self._submit(found, [batch for batch in self.data.used if batch.reference])
        if not self.plan.dry_run:
            if not first["swapped"]:
                return first
            self.active = self.job.project.versions.get(kind=KIND, number=first["version"])
        found = engine.retrain(rows, found.router, self.prices, self.settings, self._progress)
        second = self._submit(found, [batch for batch in self.data.used if not batch.reference])
        # Whoever brings a file asks what became of that file.
        about_second = second["swapped"] or (self.given.production is not None and self.counts["paired"])
        reason = f"{first['reason']} Then, with the production rows: {second['reason']}"
        return {**(second if about_second else first), "reason": reason, "first_version": first["version"]}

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

    def _submit(self, found: engine.Retrained, used: list[Batch]) -> dict[str, Any]:
        job, verdict, candidate = self.job, found.verdict, None
        if unpriced := shorten(", ".join(self.data.unpriced), 200):
            verdict = replace(verdict, reason=f"{verdict.reason} Left out for want of a price: {unpriced}.")
        if found.router:
            settings = {**asdict(self.settings), "filter_source": self.source, "embedding_size": found.router.size}
            metrics = found.metrics | {"terms": self.terms}
            candidate = Candidate(
                found.router.to_arrays(), self.encoder, self.revision, settings, metrics, self._lineage(found)
            )
        # With another encoder, the rows may not be what made it worse.
        same = self.active and self.active.encoder == self.encoder
        blamed = suspects(used) if verdict.decision == gate.REGRESSION and same else []
        if blamed and not self.plan.dry_run:
            verdict = replace(verdict, reason=f"{verdict.reason} Quarantined: {', '.join(map(str, blamed))}.")
        if self.plan.dry_run:
            return submit(job, KIND, verdict, candidate, against=self.active, dry_run=True) | {"held": found.hold}
        with job.commit():
            result = submit(job, KIND, verdict, candidate, against=self.active, hold=found.hold)
            version = job.project.versions.filter(kind=KIND, number=result["version"]).first()
            for batch in used if candidate and result["decision"] != WITHDRAWN else ():
                if any(batch is one for one in blamed):
                    mark(batch, State.QUARANTINED, found.verdict.reason)
                elif any(batch is one for one in self.data.cut) and batch.state == State.NEW:
                    batch.judged_sources = sorted({*batch.judged_sources, self.source})
                    mark(batch, State.NEW, f"Only its rows from {', '.join(batch.judged_sources)} have been judged.")
                elif batch.state != State.ACCEPTED:
                    mark(batch, State.ACCEPTED if result["swapped"] else State.TRIED, result["reason"], version)
            if blamed:
                review(job.project, actor=GATE)
        return result | {"held": found.hold and version is not None}
