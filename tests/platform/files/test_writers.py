import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from tiebreak.errors import BadInput
from tiebreak.files import writers
from tiebreak.files.writers import (
    CONTAINERS,
    MARK,
    Table,
    container_of,
    escape_formula,
    restore_row,
    unescape_formula,
    zipped,
)

AWKWARD = ["", " ", "=1+1", "'=1", "'", "-", "\t", "\r", "a\r\nb", "a;=1", "null", "[1]", '{"role": "user"}', '"']
texts = st.none() | st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
anything = st.recursive(texts | st.integers(-9, 9) | st.booleans(), lambda inner: st.lists(inner, max_size=2))
COLUMNS = {"text": "string", "turns": [{"content": "string"}], "extra": "json"}
turns = st.none() | st.lists(st.fixed_dictionaries({"content": texts}), max_size=2)
tables = st.lists(st.fixed_dictionaries({"text": texts, "turns": turns, "extra": anything}), max_size=5)


def encoded(container, rows, columns=COLUMNS, key=""):
    return b"".join(CONTAINERS[container].encode(Table(rows, columns, key)))


def csv_rows(data):
    return list(csv.DictReader(io.StringIO(data.decode(), newline="")))


def parquet_rows(data):
    return parquet.read_table(io.BytesIO(data)).to_pylist()


@given(tables)
def test_rows_come_back_whole_from_every_container(rows):
    assert list(map(restore_row, csv_rows(encoded("csv", rows)))) == rows
    assert list(map(restore_row, parquet_rows(encoded("parquet", rows)))) == rows
    assert json.loads(encoded("json", rows, key="pairs")) == {"pairs": rows}
    assert list(map(json.loads, gzip.decompress(encoded("jsonl.gz", rows)).splitlines())) == rows


def test_no_text_cell_starts_a_formula_and_numbers_stay_numbers():
    data = encoded("csv", [{"text": "=cmd()", "score": -3}], {"text": "string", "score": "int64"})
    assert data.decode().splitlines() == [f'"text","score","{MARK}"', '"\'=cmd()",-3,"escaped"']


def test_a_foreign_row_keeps_its_apostrophes_and_brackets():
    foreign = {"a": "'=1", "b": "[1]", "c": ""}
    assert restore_row(foreign) == {"a": "'=1", "b": "[1]", "c": ""}


def test_a_column_keeps_its_type_however_late_its_first_value(monkeypatch):
    monkeypatch.setattr(writers, "ROW_GROUP_BLOCKS", 1)
    rows = [{"at": None}] * 450 + [{"at": datetime(2025, 1, 2, 3, 4, 5, 6, UTC)}]
    data = encoded("parquet", rows, {"at": "time"})
    assert parquet.ParquetFile(io.BytesIO(data)).num_row_groups == 3
    assert parquet_rows(data) == rows
    assert len(json.loads(encoded("json", rows))) == 451


@pytest.mark.parametrize("container", ["jsonl", "json", "csv", "parquet"])
def test_bytes_leave_before_the_rows_end(container, monkeypatch):
    monkeypatch.setattr(writers, "ROW_GROUP_BLOCKS", 1)
    rows = iter([{"text": "x"}] * 2000)
    blocks = CONTAINERS[container].encode(Table(rows, {"text": "string"}))
    next(blocks), next(blocks)
    assert len(list(rows)) >= 1600


def test_a_zip_holds_its_files():
    archive = zipfile.ZipFile(io.BytesIO(b"".join(zipped([("a", iter([b"1", b"2"])), ("b", iter([]))]))))
    assert {name: archive.read(name) for name in archive.namelist()} == {"a": b"12", "b": b""}


def test_the_name_picks_the_container():
    names = {"a.CSV": "csv", "a.csv.gz": "csv.gz", "a.gz": "jsonl.gz", "a.json": "json", "a.txt": "jsonl"}
    assert {name: container_of(name) for name in names} == names
    with pytest.raises(BadInput, match="not written"):
        container_of("a.xlsx")


@pytest.mark.parametrize("text", ["=1+1", "+1", "- a list", "@SUM(A1)", "\tx", "\rx", "  =1", "\uff1d1", "'=1"])
def test_a_formula_gets_an_apostrophe(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "a=b", "'tis", "  indented"])
def test_other_text_is_left_alone(text):
    assert escape_formula(text) == unescape_formula(text) == text


@given(st.text("'=-@ \t\na", max_size=5))
def test_unescape_is_the_inverse(text):
    assert unescape_formula(escape_formula(text)) == text
