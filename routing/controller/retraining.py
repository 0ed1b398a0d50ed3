"""Trains a candidate on imported and live samples, and puts it to the gate."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from annotations.changes import refit_if_stale
from annotations.formats.rows import content_key
from annotations.models import Judgment
from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, pin
from learning.stats import gate
from learning.stats.votes import Ints
from learning.versions.lineage import Lineage, keys_of
from learning.versions.models import ModelVersion
from learning.versions.serving import clean_version, last_served
from learning.versions.swapping import Candidate, submit
from routing.controller import judging, loading
from routing.controller.checkpoints import Checkpoints, earlier_draw, scratch_folder
from routing.controller.conversations.samples import Sample
from routing.controller.engine.baseline import Similarity
from routing.controller.engine.predictions import Predictor, Scores
from routing.controller.engine.store import GATE, TRAIN, VALIDATION, Store, featurise, part_of
from routing.controller.engine.texts import Embed
from routing.controller.evaluating import measure, reported
from routing.controller.models import KIND, Conversation, ReplaySample
from routing.controller.options import ControllerOptions
from routing.controller.replay import buffer
from routing.controller.replay.priorities import surprise_of
from routing.controller.reports import UNTRAINED
from routing.controller.serving import restore
from tiebreak import bulk
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.storable import storable_json
from tiebreak.projects.options import clean

if TYPE_CHECKING:
    from routing.controller.engine.training import Plan, Trained


def retrain(job: JobContext, *, encoder: str = "", dry_run: bool = False, **overrides: int) -> dict[str, Any]:
    """`overrides`, such as `seed`, take the place of the project's settings for this run."""
    values = clean(job.project.settings, {f"controller_{name}": value for name, value in overrides.items()})
    lineage, active = Lineage.begin(job.project), clean_version(job.project, KIND)
    run = _Run(job, ControllerOptions.from_values(values), active, pin(encoder), dry_run, lineage)
    with scratch_folder(job) as folder:
        verdict, candidate = run.attempt(folder)
    if verdict.decision != gate.SWAP and last_served(job.project, KIND) is None:
        verdict = verdict.overruled(verdict.decision, f"{verdict.reason} {UNTRAINED}")
    with job.commit():
        result = submit(job, KIND, verdict, candidate, against=active, dry_run=dry_run)
        buffer.set_surprise(run.surprise)
        if run.checkpoints:
            run.checkpoints.drop()
    return {**result, "samples": run.imported + len(run.replayed), "replayed": len(run.replayed)}


@dataclass
class _Run:
    job: JobContext
    options: ControllerOptions
    active: ModelVersion | None
    encoder: Pin
    dry_run: bool
    lineage: Lineage
    imported: int = 0
    # The ids of the replay samples that it trained on, and their surprise afterwards.
    replayed: list[int] = field(default_factory=list)
    surprise: dict[int, float] = field(default_factory=dict)
    checkpoints: Checkpoints | None = None
    # The groups and chats that are kept from training.
    held_out: set[str] = field(default_factory=set)

    def attempt(self, folder: Path) -> tuple[gate.Verdict, Candidate | None]:
        project, progress, options = self.job.project, self.job.progress, self.options
        votes = keys_of(loading.votes_on_calls(project))
        if len(votes) and not self.dry_run:
            # Until then, the pairs may rest on votes that were withdrawn.
            refit_if_stale(project, progress)
        if not loading.count_samples(project):
            reason = "No conversation has been imported. The gate tests on those, and never on live samples."
            return gate.Verdict(gate.NO_DATA, reason), None
        revision, encode = loading.data_revision(project), partial(embed, encoder=self.encoder)
        progress(0, None, "Loading torch")
        from routing.controller.engine.training import Plan

        serving = self.active and restore(self.active)
        drawn = earlier_draw(self.job)
        drawn = (
            buffer.drawn(project, options.controller_replay_draw, options.controller_seed) if drawn is None else drawn
        )
        known = serving.vocabulary if serving else None
        store = featurise(
            self._stored(votes), encode, folder, replay=self._live(drawn), previous=known, progress=progress
        )
        baseline = self._scores(Similarity(), store, encode, judging.BASELINE)
        if verdict := judging.too_few(baseline):
            return verdict, None

        plan = Plan(
            seed=options.controller_seed, epochs=options.controller_epochs, patience=options.controller_patience
        )
        trained = self._train(store, plan, drawn)
        controller, arrays = trained.controller, trained.controller.to_arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            return gate.Verdict(gate.REGRESSION, "Training diverged."), None
        rival = None
        if self.active and serving:
            name = f"version {self.active.number}"
            rival = name, self._scores(serving, store, partial(embed, encoder=self.active.pin), name)
        scores = self._scores(controller, store, encode, "the candidate")
        metrics = {
            **measure(controller, store.samples(GATE), encode, progress),
            "trained_on": store.counts[TRAIN],
            "validated_on": store.counts[VALIDATION],
            "replayed": len(self.replayed),
            "labelled": controller.labelled,
            "curve": trained.curve,
        }
        if not self.dry_run:
            self._update_surprise(controller, encode)
        settings = {**asdict(plan), "device": trained.device}
        # It has taken over the active version's names of tools, sources and tiers.
        inherited = Lineage.of(self.active).rows if self.active else {}
        lineage = self.lineage.plus({ReplaySample: self.replayed}).plus(inherited)
        candidate = Candidate(arrays, self.encoder, revision, settings, storable_json(metrics), lineage)
        return judging.decide(scores, baseline, rival, options.controller_margin), candidate

    def _stored(self, votes: Ints) -> Iterator[Sample]:
        """Yield the stored samples, and add their rows to the lineage. `votes` were there before the first is read."""
        project, learned = self.job.project, set[int | None]()
        has_live = ReplaySample.objects.filter(project=project).exists()
        for conversation, sample in loading.sourced_samples(project):
            self.imported += 1
            if (part := part_of(sample.group)) != GATE:
                learned.add(conversation)
            if has_live and part != TRAIN:
                self.held_out.update(_marks(sample))
            yield sample
        self.lineage = self.lineage.plus({Conversation: filter(None, learned)})
        if None in learned:
            # A refit may have brought in more of them meanwhile.
            self.lineage = self.lineage.plus({Judgment: [*votes, *keys_of(loading.votes_on_calls(project))]})

    def _live(self, drawn: list[int]) -> Iterator[Sample]:
        """Read after `_stored`. An agent's log may be both imported and sent live, which would leak the answers."""
        for pk, sample in buffer.read(drawn):
            if self.held_out.isdisjoint(_marks(sample)):
                self.replayed.append(pk)
                yield sample

    def _train(self, store: Store, plan: "Plan", drawn: list[int]) -> "Trained":
        from routing.controller.engine.training import train

        if self.dry_run:
            return train(store, plan, progress=self.job.progress)
        kept = self.checkpoints = Checkpoints(
            self.job, content_key(store.fingerprint, str(self.encoder), str(plan)), drawn
        )
        return train(store, plan, progress=self.job.progress, checkpoint=kept.save, resume=kept.load())

    def _scores(self, predictor: Predictor, store: Store, encode: Embed, name: str) -> Scores:
        samples = reported(store.samples(GATE), self.job.progress, f"Testing {name}", store.counts[GATE])
        return predictor.scores(samples, encode)

    def _update_surprise(self, predictor: Predictor, encode: Embed) -> None:
        for chunk in bulk.chunks(buffer.read(self.replayed), buffer.SAMPLES_AT_ONCE):
            self.job.progress(len(self.surprise), len(self.replayed), "Measuring surprise")
            ids, samples = zip(*chunk, strict=True)
            self.surprise.update(zip(ids, surprise_of(predictor.losses(samples, encode)).tolist(), strict=True))


def _marks(sample: Sample) -> tuple[str, str]:
    return sample.group, content_key(json.dumps(sample.messages))
