"""From rows to a router, with no gate."""

import numpy as np

from routing.router.engine.calibration import Calibrators, fit_calibrators
from routing.router.engine.predictor import Progress, fit_predictor, quiet
from routing.router.engine.router import Record, Router
from routing.router.engine.rows import Rows
from routing.router.engine.tuning import horizon_for
from tiebreak.errors import BadInput


def train(rows: Rows, calibrators: Calibrators | None = None, progress: Progress = quiet) -> Router:
    """Given `calibrators`, it carries them over instead of fitting its own."""
    rows = rows.scored().merged()
    if not len(rows):
        raise BadInput("No row has a score to learn from.", field="scores")
    if not rows.vectors.shape[1]:
        raise BadInput("The embeddings are empty.", field="embedding")
    predictor, raw = fit_predictor(rows, progress)
    progress(0.85, "Calibrating")
    calibrators = calibrators or fit_calibrators(raw, rows.scores, rows.tiers)
    predictions = calibrators.apply(raw, rows.tiers).astype(np.float32)
    record = Record(rows.keys, rows.digests(), predictions, rows.scores.astype(np.float32))
    return Router(rows.models, predictor, calibrators, record, horizon_for(len(rows)))
