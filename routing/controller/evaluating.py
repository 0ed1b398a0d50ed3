"""How well a controller predicts labelled samples, beside the similarity baseline."""

from collections.abc import Iterable, Iterator
from typing import Any

from routing.controller.conversations.samples import Sample
from routing.controller.engine.baseline import Similarity
from routing.controller.engine.evaluation import Means, summarise
from routing.controller.engine.predictions import Prediction, Predictor
from routing.controller.engine.rows import chunked
from routing.controller.engine.store import GATE, part_of
from routing.controller.engine.texts import Embed
from routing.controller.loading import stored_samples
from routing.controller.serving import served
from tiebreak.errors import BadInput, Conflict
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


def evaluate(project: Project, samples: Iterable[Sample] | None, progress: Progress) -> dict[str, Any]:
    """What serves, on `samples` or without them on the project's held-out conversations."""
    model, held_out = served(project), (one for one in stored_samples(project) if part_of(one.group) == GATE)
    figures = measure(model.predictor, held_out if samples is None else samples, model.embed, progress)
    if figures["samples"]:
        return {**figures, **model.label()}
    if samples is None:
        raise Conflict("No imported conversation is held out yet. Give rows to evaluate on, or import more.")
    raise BadInput("No row has a decision to evaluate on.")


def measure(predictor: Predictor, samples: Iterable[Sample], embed: Embed, progress: Progress) -> dict[str, Any]:
    """It reads `samples` once."""
    baseline = Means()

    def pairs() -> Iterator[tuple[Sample, Prediction]]:
        for chunk in chunked(reported(samples, progress, "Evaluating")):
            for sample, guess in Similarity().paired((one for one in chunk if one.correct), embed):
                baseline.add("baseline_accuracy", guess.tool in (sample.correct or ()))
            yield from predictor.paired(chunk, embed)

    return summarise(pairs()) | baseline.of("baseline_accuracy")


def reported(samples: Iterable[Sample], progress: Progress, doing: str, total: int | None = None) -> Iterator[Sample]:
    for done, sample in enumerate(samples):
        progress(done, total, doing if total else f"{doing}: {done:,} samples")
        yield sample
