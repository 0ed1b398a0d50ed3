"""Label Studio's JSON export: a task's `data`, and an annotation from each person who saw it."""

from collections.abc import Sequence
from typing import Any

from annotations.formats.shapes.table import Task, objects
from annotations.votes import WINNERS
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields, Hints, Sample
from tiebreak.text import shorten

# Choices beside a pairwise result that say how much better the winner is.
STRENGTHS = {"much": 3, "strongly": 3, "strong": 3, "significantly": 3, "clearly": 2, "slightly": 1, "slight": 1}
SKIPPED = "Skipped or empty annotations are not votes"


class LabelStudio(Task):
    name = "label-studio"

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        first = sample.records[0]
        return isinstance(first.get("data"), dict) and ("annotations" in first or first.keys() <= {"id", "data"})

    def view(self, record: Fields) -> Fields:
        data = record.get("data")
        return data if isinstance(data, dict) else {}

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        row, votes = {"id": record.get("id")} | row, []
        for annotation in objects(record.get("annotations"), "annotations"):
            results = objects(annotation.get("result"), "an annotation's result")
            if annotation.get("was_cancelled") or not results:
                self.notes[SKIPPED] += 1
                continue
            who = annotation.get("completed_by")
            facts = {
                "annotator": who.get("email") or who.get("id") if isinstance(who, dict) else who,
                "seconds": annotation.get("lead_time"),
                "time": annotation.get("created_at"),
            }
            votes.append(row | facts | self._verdict([one.get("value") for one in results], annotation))
        return votes or [row]

    def _verdict(self, results: list[Any], annotation: Fields) -> Fields:
        said = {name: _words(results, name) for name in ("selected", "choices", "text")}
        sides = [side for word in (*said["selected"], *said["choices"]) if (side := self._side(word))]
        if not sides:
            raise BadInput(
                f"annotation {shorten(annotation.get('id'))} has no pairwise result and no choice that names a side. "
                "Say what its choices mean with --winners CHOICE=a,CHOICE=b"
            )
        # The pairwise control cannot be unset, so a tie that is chosen beside it has the last word.
        side = next((side for side in sides if not WINNERS[side]), sides[0])
        sizes = (STRENGTHS.get(values.bare(word).removesuffix("better")) for word in said["choices"])
        size = next(filter(None, sizes), None)
        preference = size * WINNERS[side] // 3 if size and WINNERS[side] else None
        return {"winner": side, "preference": preference, "reason": "\n".join(said["text"])}

    def _side(self, word: str) -> str | None:
        named = (side for side in "ab" if values.bare(word) == values.bare(self.columns.get(f"response_{side}", "?")))
        return next(named, None) or self.winners.as_side(word)


def _words(results: list[Any], name: str) -> list[str]:
    found = [result[name] for result in results if isinstance(result, dict) and result.get(name)]
    return [str(word) for value in found for word in (value if isinstance(value, list) else [value]) if word != ""]
