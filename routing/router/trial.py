"""Puts the gathered rows to the gate, and sets aside each batch that is at fault so that the others can pass."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from learning.encoder.encoders import Pin
from learning.stats.gate import BELOW_THRESHOLD, REGRESSION, Verdict
from routing.router import engine
from routing.router.engine.predictor import Progress
from routing.router.gathering import Gathered
from routing.router.joining import Entry, by_task
from routing.router.vectors import Table

# Each search trains several routers. The next retrain takes up what is left.
MAX_SEARCHES = 3


@dataclass
class Trial:
    data: Gathered
    table: Table
    encoder: Pin
    rival: engine.Router
    rival_encoder: Pin
    prices: engine.Prices
    settings: engine.Settings
    progress: Progress
    # Why each batch is to be quarantined, by its place.
    faults: dict[int, str] = field(default_factory=dict)

    def run(self) -> engine.Retrained:
        """Return the gate's finding on the rows that are left once `faults` is filled in."""
        scored: dict[int, list[Entry]] = defaultdict(list)
        for row in self.data.unmerged:
            for place in row.batches - row.blameless:
                scored[place].append(row)
        suspects = self.data.batches.on_trial(scored)
        for place in suspects:
            self._screen(place, scored[place])
        found = self._retrain(without=())
        for _ in range(MAX_SEARCHES):
            suspects = [place for place in suspects if place not in self.faults]
            # If the rest harms without any of them, the cause is another, such as a new encoder.
            if not _harms(found) or not suspects or _harms(self._retrain(without=suspects)):
                break
            self.faults[engine.worst(suspects, partial(self._error_with, among=suspects))] = found.verdict.reason
            found = self._retrain(without=())
        if self.faults and not found.router:
            return found._replace(verdict=Verdict(REGRESSION, next(iter(self.faults.values()))))
        return found

    def _screen(self, place: int, rows: Sequence[Entry]) -> None:
        """Test a batch by itself. A curator who releases one has answered this objection."""
        if self.data.batches[place].released:
            return
        if reason := engine.objection(self.rival, self.table.rows(by_task(rows), self.rival_encoder)):
            self.faults[place] = reason

    def _error_with(self, kept: Collection[int], among: Collection[int]) -> float:
        return float(self._retrain(without=set(among) - set(kept)).metrics.get("reference_error", 0))

    def _retrain(self, without: Collection[int]) -> engine.Retrained:
        data = self.data.without({*self.faults, *without})
        if self.faults and not without and data.untried < max(self.settings.min_new_rows, 1):
            return engine.Retrained(None, Verdict(BELOW_THRESHOLD, "Too few new rows are left."), False, {})
        entries = data.reference + data.production
        rows = self.table.rows(entries, self.encoder)
        vectors = None if self.rival_encoder == self.encoder else self.table.rows(entries, self.rival_encoder).vectors
        # A search must measure even where few rows are new.
        settings = replace(self.settings, min_new_rows=0) if without else self.settings
        return engine.retrain(
            rows, self.rival, self.prices, settings, self.progress, active_vectors=vectors, screened=True
        )


def _harms(found: engine.Retrained) -> bool:
    return bool(found.metrics.get("harmful"))
