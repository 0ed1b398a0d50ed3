"""A project's trusted votes as examples."""

from dataclasses import dataclass, replace

import numpy as np

from annotations.models import Response
from learning.columns import read_table
from learning.loading import load_votes
from learning.reward.network.examples import Examples, pool, prompt_hash
from learning.reward.network.features import Reply
from learning.reward.rows import wording
from learning.stats.votes import RULING, Ints
from learning.trust.assessing import assess_project
from tiebreak import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

# Their inputs fill at most about 0.6 GB with the default encoder.
MAX_COMPARISONS = 100_000
TEXT_COLUMNS = ("prompt__text", "text", "tool_calls")


@dataclass(frozen=True, eq=False)
class Dataset:
    examples: Examples
    # For each vote: its key, its example, and 1 if it chose that example's A, -1 if B, or 0.
    judgment: Ints
    example: Ints
    side: Ints
    ruled: Ints  # the examples that a curator has settled
    left_out: int  # comparisons past the limit


def load_dataset(project: Project, progress: Progress) -> Dataset:
    """Without gold, votes of no weight, and votes whose texts are missing or equal."""
    loaded = load_votes(project, progress)
    votes = loaded.votes
    weight = votes.trusted_counts(assess_project(project, loaded, progress).weights * ~loaded.on_gold)
    known = np.isin(loaded.response_ids, read_table(Response.objects.filter(project=project, has_text=True), {})["pk"])
    usable = (weight > 0) & known[votes.response_a] & known[votes.response_b]
    comparisons = np.unique(votes.comparison[usable])
    usable &= np.isin(votes.comparison, comparisons[-MAX_COMPARISONS:])

    places: dict[Reply, int] = {}
    place = np.zeros(len(known), np.int64)
    wanted = np.union1d(votes.response_a[usable], votes.response_b[usable])
    for number, keys in enumerate(bulk.chunks(loaded.response_ids[wanted].tolist())):
        progress(number * bulk.CHUNK, len(wanted), "Reading texts")
        rows = Response.objects.filter(pk__in=keys).order_by("pk").values_list(*TEXT_COLUMNS)
        found = [places.setdefault((prompt, wording(text, calls)), len(places)) for prompt, text, calls in rows]
        place[np.searchsorted(loaded.response_ids, keys)] = found
    replies, a, b = list(places), place[votes.response_a], place[votes.response_b]
    usable &= a != b
    votes, a, b = votes.take(usable), a[usable], b[usable]
    # Without a prompt's text, each pair of responses stands alone.
    prompts = np.array([prompt_hash(prompt) if prompt else -1 for prompt, _ in replies], np.int64)[a]
    alone = (loaded.texts[votes.response_a] + loaded.texts[votes.response_b]) // 2
    votes = replace(votes, response_a=a, response_b=b, prompt=np.where(prompts < 0, alone, prompts))
    examples, example, facing = pool(replies, votes, weight[usable])
    return Dataset(
        examples=examples.trimmed(),
        judgment=loaded.judgment_ids[usable],
        example=example,
        side=np.sign(votes.preference) * facing,
        ruled=example[votes.purpose == RULING],
        left_out=max(len(comparisons) - MAX_COMPARISONS, 0),
    )
