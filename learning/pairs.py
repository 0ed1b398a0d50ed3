"""Brings a project's stored preference pairs in line with the consensus."""

from annotations.models import PreferencePair
from learning.columns import Table
from learning.loading import LoadedVotes
from learning.stats.consensus import Consensus, find_consensus
from learning.stats.votes import Floats
from learning.syncing import sync_rows
from tiebreak.jobs.context import JobContext

# So that the order of a sum never makes a row count as changed.
DECIMALS = 9


def find_pairs(loaded: LoadedVotes, weights: Floats) -> Consensus:
    """Gold makes none."""
    return find_consensus(loaded.votes, loaded.texts, weights * ~loaded.on_gold)


def store_pairs(job: JobContext, loaded: LoadedVotes, consensus: Consensus) -> int:
    """Write only the rows that differ, and return how many did. The caller holds the project's refit lock."""
    wanted: Table = {
        "pk": loaded.comparison_ids[consensus.comparison],
        "chosen": loaded.response_ids[consensus.chosen],
        "rejected": loaded.response_ids[consensus.rejected],
        "margin": consensus.margin.round(DECIMALS),
        "probability": consensus.probability.round(DECIMALS),
        "votes": consensus.votes,
    }
    return sync_rows(job, PreferencePair, wanted, "Storing pairs")
