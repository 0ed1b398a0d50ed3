"""Retrains a project's router: loads its data, quarantines bad batches, and submits a candidate to the gate."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from django.db import Error as DatabaseError

from annotations.changes import data_revision
from learning.encoder.encoders import Pin, load_encoder, pin
from learning.stats.gate import BELOW_THRESHOLD, ERROR, NO_DATA, REGRESSION, Verdict
from learning.versions.lineage import Lineage
from learning.versions.models import WITHDRAWN, ModelVersion
from learning.versions.serving import clean_version, last_served
from learning.versions.swapping import Candidate, submit
from routing.router import engine
from routing.router.engine.gate import Retrained, most_harmful, screen_batch
from routing.router.examples import Example, TaskVectors, merge_by_task
from routing.router.models import KIND, Batch
from routing.router.options import RouterOptions
from routing.router.serving import load_router, policy_of
from routing.router.training_data import GivenFiles, load_training_data
from tiebreak.db.locks import exclusive
from tiebreak.endpoints.prices import Prices, prices_of
from tiebreak.errors import BadInput
from tiebreak.jobs.queue import JobContext
from tiebreak.text import shorten

# The files of a command, which runs the job in its own process. They are too large to be the job's arguments.
GIVEN_FILES: ContextVar[GivenFiles] = ContextVar("given_files")
# Each search for a harmful batch trains several routers. The next retrain takes up what is left.
MAX_SEARCHES = 3


@dataclass(frozen=True)
class Plan:
    """The options of one retrain. None means that the project's setting applies."""

    margin: float | None = None
    min_new_rows: int | None = None
    filter_source: str | None = None
    encoder: str | None = None
    no_calibrator_update: bool = False
    dry_run: bool = False
    # Nobody asked for this run, so a first version must wait for a curator.
    unasked: bool = False
    # Only a dry run has prices that are not stored.
    prices: Prices = field(default_factory=dict)

    def source(self, options: RouterOptions) -> str:
        return options.router_filter_source if self.filter_source is None else self.filter_source

    def encoder_after(self, last: ModelVersion | None) -> Pin:
        return pin(self.encoder or (str(last.pin) if last else ""))


def retrain(job: JobContext, plan: Plan, *, scheduled: bool) -> dict[str, Any]:
    """Run a retrain under the project's router lock. A failure is recorded as a decision of the gate, and raised."""
    with exclusive(f"router {job.project.pk}", lambda: job.progress(0, None, "Waiting for another retrain")):
        try:
            retraining = Retraining(job, plan, GIVEN_FILES.get(GivenFiles()))
            if scheduled and retraining.data.untried < max(retraining.settings.min_new_rows, 1):
                return {"skipped": "Too few rows are new."}
            return retraining.run()
        except DatabaseError:
            raise
        except Exception as error:
            submit(job, KIND, Verdict(ERROR, cause_of(error)), against=None, dry_run=plan.dry_run)
            raise


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {shorten(error, 300)}"


class Retraining:
    """One retrain. Unless it is a dry run, the caller holds the project's router lock."""

    def __init__(self, job: JobContext, plan: Plan, given: GivenFiles) -> None:
        self.job, self.plan, self.given, project = job, plan, given, job.project
        options, saved = RouterOptions.of(project), project.pk is not None
        self.lineage = Lineage.begin(project)
        # A tainted version is not compared against, even if a curator has it serve. The next is trained as a first one.
        self.active = clean_version(project, KIND) if saved else None
        self.revision = data_revision(project) if saved else ""
        last = last_served(project, KIND) if saved else None
        self.encoder = plan.encoder_after(last)
        self.prices = prices_of(project) | plan.prices
        self.source = plan.source(options)
        self.settings = engine.Settings(
            policy_of(project, {}),
            margin=options.router_margin if plan.margin is None else plan.margin,
            min_new_rows=options.router_min_new_rows if plan.min_new_rows is None else plan.min_new_rows,
            update_calibrators=not plan.no_calibrator_update,
        )
        # A router that a withdrawal has stopped must come back, even if a model's price is missing.
        stopped = last is not None and self.active is None
        self.data = load_training_data(project, given, self.source, self.prices, job.progress, lenient=stopped)
        self.counts = self.data.counts
        # Why each bad batch is to be quarantined, by its index.
        self.faults: dict[int, str] = {}
        # A hash that is equal for two runs that would judge the same rows alike.
        active_id = self.active and self.active.pk
        terms = [asdict(self.settings), self.encoder, self.prices, sorted(options.models), active_id]
        self.terms = hashlib.blake2b(json.dumps(terms).encode(), digest_size=8).hexdigest()

    def run(self) -> dict[str, Any]:
        if verdict := self._reason_to_skip():
            result = self._submit(Retrained(None, verdict, False, {}), [])
        else:
            self.vectors = TaskVectors(self._encodable(), self.job.progress, store=not self.plan.dry_run)
            active = self.active and load_router(self.active)
            result = self._challenge(active.router, active.encoder, self.data.used) if active else self._train_first()
        return {**result, **self.counts, "dry_run": self.plan.dry_run}

    def _reason_to_skip(self) -> Verdict | None:
        """Return a verdict if there is no need to encode or train anything."""
        data, needed = self.data, self.settings.min_new_rows
        if not data.reference and not data.production:
            return Verdict(NO_DATA, "There are no rows to learn from.")
        if self.active is None or self.counts["untried_rows"] >= needed:
            return None
        offered = self.given.production is not None
        if offered and not any(self.counts[name] for name in ("paired", "quarantined_lines")):
            return Verdict(NO_DATA, "The file gives no row to learn from.")
        tried = self.job.project.gate_decisions.filter(kind=KIND, metrics__has_key="terms").order_by("pk").last()
        # A run on data that has since been withdrawn says nothing of the rows that are left.
        stale = tried and (tried.decision == WITHDRAWN or (tried.version and tried.version.withdrawn))
        if tried and not stale and tried.metrics["terms"] == self.terms:
            reason = f"There are {self.counts['untried_rows']:,} new rows, and a retrain needs {needed:,}."
            return Verdict(BELOW_THRESHOLD, reason)
        return None

    def _encodable(self) -> list[Example]:
        """Return the examples, less plain texts if the reference rows have embeddings that the encoder cannot match."""
        examples = self.data.reference + self.data.production
        embedded = [example for example in examples if example.line.size]
        mixed = 0 < len(embedded) < len(examples) and all(example.line.size for example in self.data.reference)
        if not mixed or load_encoder(self.encoder).size == embedded[0].line.size:
            return examples
        self.counts["without_embedding"] = len(examples) - len(embedded)
        return embedded

    def _train_first(self) -> dict[str, Any]:
        """Train the first version on the reference rows, and then put any production rows to the gate against it."""
        rows = self.vectors.rows(self.data.reference + self.data.production, self.encoder)
        if self.plan.unasked:
            rows = replace(rows, reference=np.zeros(len(rows), np.bool_))
        outcome, used = engine.retrain(rows, None, self.prices, self.settings, self._progress), self.data.used
        if not outcome.router or not outcome.metrics["waiting_rows"]:
            return self._submit(outcome, used)
        trusted = [index for index in used if self.data.batches[index].reference]
        first = self._submit(outcome, trusted)
        if not self.plan.dry_run:
            if not first["swapped"]:
                return first
            self.active = self.job.project.versions.get(kind=KIND, number=first["version"])
        second = self._challenge(outcome.router, self.encoder, [index for index in used if index not in trusted])
        # A caller who gave a production file wants the decision on that file.
        about_second = second["swapped"] or (self.given.production is not None and self.counts["paired"])
        reason = f"{first['reason']} Then, with the production rows: {second['reason']}"
        chosen = second if about_second else first
        return {**chosen, "reason": reason, "first_version": first["version"], "quarantined": second["quarantined"]}

    def _challenge(self, rival: engine.Router, rival_encoder: Pin, used: list[int]) -> dict[str, Any]:
        """Find the batches that are at fault, so that the others can pass, and judge the rest against `rival`."""
        train = partial(self._train_without, rival, rival_encoder)

        def error_with(kept: Collection[int]) -> float:
            return float(train(set(suspects) - set(kept)).metrics.get("reference_error", 0))

        suspects, outcome = self._screen(rival, rival_encoder), train(())
        for _ in range(MAX_SEARCHES):
            suspects = [index for index in suspects if index not in self.faults]
            # If the harm remains without any of them, it has another cause, such as a new encoder.
            if not outcome.metrics.get("harmful") or not suspects or train(suspects).metrics.get("harmful"):
                break
            self.faults[most_harmful(suspects, error_with)] = outcome.verdict.reason
            outcome = train(())
        if self.faults and not outcome.router:
            outcome = outcome._replace(verdict=Verdict(REGRESSION, next(iter(self.faults.values()))))
        self.data = self.data.without(self.faults)
        return self._submit(outcome, used)

    def _screen(self, rival: engine.Router, rival_encoder: Pin) -> list[int]:
        """Return the batches that may be quarantined. Each is tested by itself, and added to `faults` if it fails."""
        scored: dict[int, list[Example]] = defaultdict(list)
        for example in self.data.unmerged:
            for index in example.batches - example.blameless:
                scored[index].append(example)
        suspects = self.data.batches.suspects(scored)
        # A curator who releases a batch has overruled this test.
        for index in (index for index in suspects if not self.data.batches[index].released):
            rows = self.vectors.rows(merge_by_task(scored[index]), rival_encoder)
            if reason := screen_batch(rival, rows, of_duels=self.data.batches[index].origin == Batch.Origin.DUELS):
                self.faults[index] = reason
        return suspects

    def _train_without(self, rival: engine.Router, rival_encoder: Pin, left_out: Collection[int]) -> Retrained:
        """Train and judge a candidate without the faulty batches, and without those that a search has `left_out`."""
        data = self.data.without({*self.faults, *left_out})
        if self.faults and not left_out and data.untried < max(self.settings.min_new_rows, 1):
            return Retrained(None, Verdict(BELOW_THRESHOLD, "Too few new rows are left."), False, {})
        examples = data.reference + data.production
        rows = self.vectors.rows(examples, self.encoder)
        theirs = None if rival_encoder == self.encoder else self.vectors.rows(examples, rival_encoder).vectors
        # A search must measure even where few rows are new.
        settings = replace(self.settings, min_new_rows=0) if left_out else self.settings
        return engine.retrain(rows, rival, self.prices, settings, self._progress, active_vectors=theirs, screened=True)

    def _progress(self, share: float, step: str) -> None:
        self.job.progress(round(100 * share), 100, step)

    def _submit(self, outcome: Retrained, used: list[int]) -> dict[str, Any]:
        """Record the gate's decision and, in the same transaction, what it means for the batches that were `used`."""
        job, data, reasons = self.job, self.data, [outcome.verdict.reason]
        if data.unpriced:
            reasons.append(f"Left out for want of a price: {shorten(', '.join(data.unpriced), 200)}.")
        # The rows that a filter hid have not been judged, so their batch is skipped and not quarantined.
        if skipped := [str(data.batches[index]) for index in self.faults if index in data.filtered]:
            reasons.append(f"Left out: the rows from {self.source} in {shorten(', '.join(skipped), 500)}.")
        if blamed := [str(data.batches[index]) for index in self.faults if index not in data.filtered]:
            label = "It would quarantine" if self.plan.dry_run else "Quarantined"
            reasons.append(f"{label}: {shorten(', '.join(blamed), 500)}.")
        verdict, candidate = replace(outcome.verdict, reason=" ".join(reasons)), self._candidate(outcome)
        if self.plan.dry_run:
            result = submit(job, KIND, verdict, candidate, against=self.active, dry_run=True)
            return result | {"held": outcome.hold, "quarantined": blamed}
        with job.commit():
            result = submit(job, KIND, verdict, candidate, against=self.active, hold=outcome.hold)
            judged = result if candidate and result["decision"] != WITHDRAWN else None
            data.batches.settle(used, self.faults, data.filtered, self.source, judged)
        return result | {"held": outcome.hold and result["version"] is not None, "quarantined": blamed}

    def _candidate(self, outcome: Retrained) -> Candidate | None:
        if not outcome.router:
            return None
        lineage = self.lineage.plus(self.data.sources(reference_only=bool(outcome.metrics.get("waiting_rows"))))
        if self.active and not self.settings.update_calibrators:
            lineage = lineage.plus(Lineage.of(self.active).rows)
        settings = {**asdict(self.settings), "filter_source": self.source, "embedding_size": outcome.router.size}
        metrics = outcome.metrics | {"terms": self.terms}
        return Candidate(outcome.router.to_arrays(), self.encoder, self.revision, settings, metrics, lineage)
