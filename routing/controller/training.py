"""Trains a candidate controller on imported and live samples, and submits it to the gate."""

import json
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from annotations.changes import refit_if_stale
from annotations.keys import content_key
from annotations.models import Judgment
from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, Vectors, pin
from learning.encoder.image_cache import embed_pictures
from learning.stats.gate import NO_DATA, REGRESSION, SWAP, Verdict
from learning.stats.votes import Ints
from learning.versions.lineage import Lineage, keys_of
from learning.versions.models import ModelVersion
from learning.versions.serving import clean_version, last_served
from learning.versions.swapping import Candidate, submit
from routing.controller import replay, training_data
from routing.controller.checkpoints import Checkpoints, earlier_draw, scratch_folder
from routing.controller.engine import gate
from routing.controller.engine.dataset import GATE, TRAIN, VALIDATION, Dataset, featurise, part_of
from routing.controller.engine.evaluation import evaluate_with_baseline, with_progress
from routing.controller.engine.pictures import ImageReader, pictures_read, without_pictures
from routing.controller.engine.predictions import Predictor, SimilarityBaseline
from routing.controller.engine.samples import Sample
from routing.controller.engine.text import Embed
from routing.controller.models import KIND, Conversation, ReplaySample
from routing.controller.options import ControllerOptions
from routing.controller.serving import UNTRAINED, load_controller
from tiebreak.db import bulk
from tiebreak.errors import Conflict
from tiebreak.jobs.models import storable_json
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.options import clean


def retrain(job: JobContext, *, encoder: str = "", dry_run: bool = False, **overrides: int) -> dict[str, Any]:
    """Train a candidate and submit it. `overrides`, such as `seed`, replace the project's settings for this run."""
    values = clean(job.project.settings, {f"controller_{name}": value for name, value in overrides.items()})
    lineage, active = Lineage.begin(job.project), clean_version(job.project, KIND)
    run = _Run(job, ControllerOptions.from_values(values), active, pin(encoder), dry_run, lineage)
    with scratch_folder(job) as folder:
        verdict, candidate = run.attempt(folder)
    if verdict.decision != SWAP and last_served(job.project, KIND) is None:
        verdict = verdict.overruled(verdict.decision, f"{verdict.reason} {UNTRAINED}")
    with job.commit():
        result = submit(job, KIND, verdict, candidate, against=active, dry_run=dry_run)
        replay.set_surprise(run.surprise)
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
    # The `_identities` of the samples that are held out of training.
    held_out: set[str] = field(default_factory=set)
    live_vectors: dict[str, Vectors] = field(default_factory=dict)

    def attempt(self, folder: Path) -> tuple[Verdict, Candidate | None]:
        project, progress, options = self.job.project, self.job.progress, self.options
        votes = keys_of(training_data.votes_on_calls(project))
        if len(votes) and not self.dry_run:
            # Without a refit, the preference pairs may rest on votes that were withdrawn.
            refit_if_stale(project, progress)
        if not training_data.count_samples(project):
            reason = "No conversation has been imported. The gate tests on those, and never on live samples."
            return Verdict(NO_DATA, reason), None
        revision, encode = training_data.data_revision(project), partial(embed, encoder=self.encoder)
        progress(0, None, "Loading torch")
        from routing.controller.engine.training import Plan, train

        serving = self.active and load_controller(self.active).reading(partial(embed_pictures, project))
        if (drawn := earlier_draw(self.job)) is None:
            drawn = replay.draw_ids(project, options.controller_replay_draw, options.controller_seed)
        known = serving.featuriser.vocabulary if serving else None
        stored, live = (
            self._stored_samples(votes, serving.pictures if serving else frozenset()),
            self._live_samples(drawn),
        )
        dataset = featurise(
            stored, encode, folder, replay=live, previous=known, images=lambda: self.image_reader, progress=progress
        )
        baseline = self._scores(SimilarityBaseline(), dataset, encode, gate.BASELINE)
        if verdict := gate.refuse_if_too_few(baseline):
            return verdict, None

        images = dataset.featuriser.images
        plan = Plan(options.controller_seed, options.controller_epochs, options.controller_patience)
        if self.dry_run:
            trained = train(dataset, plan, progress=progress)
        else:
            fingerprint = content_key(dataset.fingerprint, str(self.encoder), str(images and images.encoder), str(plan))
            kept = self.checkpoints = Checkpoints(self.job, fingerprint, drawn)
            trained = train(dataset, plan, progress=progress, checkpoint=kept.save, resume=kept.load())
        controller, arrays = trained.controller, trained.controller.to_arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            return Verdict(REGRESSION, "Training diverged."), None
        rival = None
        if self.active and serving:
            name = f"version {self.active.number}"
            rival = name, self._scores(serving, dataset, partial(embed, encoder=self.active.pin), name)
        scores = self._scores(controller, dataset, encode, "the candidate")
        metrics = {
            **evaluate_with_baseline(controller, dataset.samples(GATE), encode, progress),
            "trained_on": dataset.counts[TRAIN],
            "validated_on": dataset.counts[VALIDATION],
            "replayed": len(self.replayed),
            "labelled": controller.labelled,
            "curve": trained.curve,
        }
        if images or dataset.withheld:
            metrics["pictures"] = {"learned": len(dataset.pictures), "withheld_from": dataset.withheld}
        if not self.dry_run:
            self._update_surprise(controller, encode)
        settings = {**asdict(plan), "device": trained.device} | (
            {"image_encoder": str(images.encoder)} if images else {}
        )
        # The candidate inherits the active version's vocabulary, and with it that version's lineage.
        inherited = Lineage.of(self.active).rows if self.active else {}
        lineage = self.lineage.plus({ReplaySample: self.replayed}).plus(inherited)
        candidate = Candidate(arrays, self.encoder, revision, settings, storable_json(metrics), lineage)
        return gate.decide(scores, baseline, rival, options.controller_margin), candidate

    @cached_property
    def image_reader(self) -> ImageReader:
        from learning.encoder.images import load_image_encoder, pin_image_encoder

        encoder = pin_image_encoder()
        return ImageReader(encoder, load_image_encoder(encoder).size, self._embed_pictures)

    def _embed_pictures(self, keys: Sequence[str]) -> Vectors:
        stored = [key for key in keys if key not in self.live_vectors]
        found = embed_pictures(self.job.project, stored, self.image_reader.encoder, self.job.progress)
        vectors = ChainMap(self.live_vectors, dict(zip(stored, found, strict=True)))
        return np.stack([vectors[key] for key in keys])

    def _keep_vectors(self, sample: Sample) -> bool:
        """Encode a live sample's pictures now, since it may be evicted during the run. False if they have gone."""
        if keys := pictures_read(sample):
            try:
                self.live_vectors.update(zip(keys, self._embed_pictures(keys), strict=True))
            except Conflict:
                return False
        return True

    def _stored_samples(self, votes: Ints, seen: frozenset[str]) -> Iterator[Sample]:
        """Yield the stored samples, and add their rows to the lineage. `votes` were there before the first is read.

        The gate's samples lose the pictures that the active version has `seen`, which would favour it.
        """
        project, learned = self.job.project, set[int | None]()
        has_live = ReplaySample.objects.filter(project=project).exists()
        for conversation, sample in training_data.sourced_samples(project):
            self.imported += 1
            if (part := part_of(sample.group)) != GATE:
                learned.add(conversation)
            if has_live and part != TRAIN:
                self.held_out.update(_identities(sample))
            yield without_pictures(sample, seen) if part == GATE else sample
        self.lineage = self.lineage.plus({Conversation: filter(None, learned)})
        if None in learned:
            # A refit may have brought in more of them meanwhile.
            self.lineage = self.lineage.plus({Judgment: [*votes, *keys_of(training_data.votes_on_calls(project))]})

    def _live_samples(self, drawn: list[int]) -> Iterator[Sample]:
        """Yield the drawn samples, less copies of held-out ones, which would leak. Read `_stored_samples` first."""
        for pk, sample in replay.read(drawn):
            if self.held_out.isdisjoint(_identities(sample)) and self._keep_vectors(sample):
                self.replayed.append(pk)
                yield sample

    def _scores(self, predictor: Predictor, dataset: Dataset, encode: Embed, name: str) -> gate.Scores:
        samples = with_progress(dataset.samples(GATE), self.job.progress, f"Testing {name}", dataset.counts[GATE])
        return gate.score_samples(predictor, samples, encode)

    def _update_surprise(self, predictor: Predictor, encode: Embed) -> None:
        for chunk in bulk.chunks(replay.read(self.replayed), replay.SAMPLES_AT_ONCE):
            self.job.progress(len(self.surprise), len(self.replayed), "Measuring surprise")
            ids, samples = zip(*chunk, strict=True)
            self.surprise.update(zip(ids, replay.surprise_of(predictor.losses(samples, encode)).tolist(), strict=True))


def _identities(sample: Sample) -> tuple[str, str]:
    return sample.group, content_key(json.dumps(sample.messages))
