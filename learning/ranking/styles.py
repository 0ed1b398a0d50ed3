"""Each response's style counts. A text is read once, when style control first needs it."""

import numpy as np

from annotations.models import Response
from learning.columns import read_table
from learning.ranking.models import Style
from learning.stats.style import FEATURES, style_features
from learning.stats.votes import Floats, Ints
from tiebreak import bulk
from tiebreak.locks import exclusive
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

TEXTS_AT_ONCE = 500


def load_styles(project: Project, response_ids: Ints, needed: Ints, progress: Progress) -> Floats:
    """(responses, FEATURES) for the ascending `response_ids`. NaN without a text, and perhaps if not `needed`."""
    styles = np.full((len(response_ids), len(FEATURES)), np.nan)
    with exclusive(f"styles {project.pk}", lambda: progress(0, None, "Waiting for the styles")):
        known = read_table(Style.objects.filter(project=project), dict.fromkeys(FEATURES, np.float64))
        _, places, rows = np.intersect1d(response_ids, known["pk"], assume_unique=True, return_indices=True)
        styles[places] = np.column_stack([known[name][rows] for name in FEATURES])
        missing = response_ids[np.setdiff1d(needed, places)].tolist()
        for number, keys in enumerate(bulk.chunks(missing, TEXTS_AT_ONCE)):
            progress(number * TEXTS_AT_ONCE, len(missing), "Counting lists, headers and bold")
            texts = dict(Response.objects.filter(pk__in=keys, has_text=True).values_list("pk", "text"))
            if texts:
                counts = style_features(list(texts.values()))
                styles[np.searchsorted(response_ids, list(texts))] = counts
                new = np.column_stack([counts.astype(np.int64), list(texts)]).tolist()
                with bulk.short_write():
                    bulk.insert(Style, [*FEATURES, "response"], new, project=project)
    return styles
