"""Rows from a file or a request, as chats to predict for or samples with labels."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from routing.controller.conversations.parsing import query_of, samples_of
from routing.controller.conversations.samples import Sample
from routing.controller.engine.heads import check_labels
from tiebreak.files import values
from tiebreak.files.reading import Source
from tiebreak.files.rows import file_rows, request_rows

# The row's own id, or "", and the turn after its last message.
Query = tuple[str, Sample]


def parse_query(fields: dict[str, Any]) -> Query:
    return values.label(fields, "id"), query_of(fields)


def labelled_in_file(source: Source) -> Iterator[Sample]:
    return chain.from_iterable(file_rows(source, samples_of))


def labelled_in_request(rows: Sequence[dict[str, Any]]) -> list[Sample]:
    return list(chain.from_iterable(request_rows(rows, samples_of)))


def live_in_request(rows: Sequence[dict[str, Any]]) -> list[Sample]:
    """No report follows a live sample, so a label that no head can use is refused."""

    def checked(fields: dict[str, Any]) -> list[Sample]:
        samples = samples_of(fields)
        for sample in samples:
            check_labels(sample.labels)
        return samples

    return list(chain.from_iterable(request_rows(rows, checked)))
