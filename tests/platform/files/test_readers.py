import csv
import gzip
import io
import json
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest
from django.core.management import CommandError
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet

from support.workbooks import workbook
from tiebreak.errors import BadInput
from tiebreak.files.readers import Reader, Source, json_text, sources
from tiebreak.files.readers.arrays import as_array, distinct

ROWS = [
    {"model": "café", "text": '  two\nlines, "quoted"; déjà vu ', "id": "007"},
    {"model": "2024-01-01", "text": "NA", "id": "1478720431326732291"},
    {"model": "z", "text": "null", "id": "1e3"},
]


def table(rows=ROWS, above="", **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return above + out.getvalue()


def lines(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def saved(write, rows=ROWS):
    out = io.BytesIO()
    write(pa.Table.from_pylist(rows), out)
    return out.getvalue()


def stream(rows, out):
    with pa.ipc.new_stream(out, rows.schema) as writer:
        writer.write(rows)


SAVED = {
    "jsonl": lines(),
    "jsonl in UTF-16": lines().encode("utf-16"),
    "json": json.dumps(ROWS),
    "json indented": json.dumps(ROWS, indent=2),
    "json in an object": json.dumps({"version": [1], "about": {"by": "x"}, "pairs": ROWS, "n": 3}),
    "json in an indented object": json.dumps({"anything": ROWS}, indent=1),
    "json values in a row": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "jsonl with comments": "// March\n\n" + lines(ROWS[:1]) + "# more\n /* and more */\n" + lines(ROWS[1:]),
    "jsonl with trailing commas": lines().replace("}\n", ",}, // a row\n"),
    "jsonl under an opening fence": "```jsonl\n" + lines(),
    "json with comments": "/* March,\nApril */ // x\n" + json.dumps(ROWS, indent=2).replace(",\n", ', // a "b\n'),
    "json with trailing commas": json.dumps({"pairs": ROWS}, indent=1).replace('"\n', '",\n').replace("}\n", "},\n"),
    "csv": table(),
    "csv with comments": "# March, April\n" + table(ROWS[:1]) + "# checked, twice\n// x\n" + table(ROWS[1:]),
    "csv with a mark": table().encode("utf-8-sig"),
    "csv in Windows-1252": table().encode("cp1252"),
    "csv in UTF-16 with no mark": table().encode("utf-16-le"),
    "csv with semicolons": table(delimiter=";"),
    "csv that declares them": table(above="sep=;\r\n", delimiter=";"),
    "csv under a title": table(above="Votes, March\r\n\r\n"),
    "csv under a padded title": table(above="Votes,,\r\n,,\r\n") + ",,\r\n\r\n",
    "csv with its header twice": table(ROWS[:1]) + table(ROWS[1:]),
    "csv gzipped": gzip.compress(table().encode()),
    "tsv in UTF-16": table(delimiter="\t").encode("utf-16"),
    "xlsx": workbook([["Votes"], [], list(ROWS[0]), *(row.values() for row in ROWS)]),
    "parquet": saved(parquet.write_table),
    "parquet gzipped": gzip.compress(saved(parquet.write_table)),
    "arrow": saved(feather.write_feather),
    "arrow stream": saved(stream),
}


def open_file(folder, content):
    (folder / "votes").write_bytes(content.encode() if isinstance(content, str) else content)
    return Reader(Source(folder / "votes", "votes"))


def by_rows(reader):
    return [record.fields for record in reader]


def by_columns(reader):
    columns, names = reader.columns(lambda _: True)
    decoded = (distinct(as_array(columns[name])) for name in names)
    cells = zip(*([found[code] for code in codes] for codes, found in decoded), strict=True)
    return [dict(zip(names, row, strict=True)) for row in cells]


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_alike_by_rows_and_by_columns(tmp_path, way):
    reader = open_file(tmp_path, SAVED[way])
    assert reader.format == way.split()[0]
    assert by_rows(reader) == by_columns(reader) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", ["", "x"])
@pytest.mark.parametrize("emoji", ["\U0001f600", "\U0001f4d8"])
def test_utf_16_is_recognised_wherever_its_sample_ends(tmp_path, encoding, shift, emoji):
    rows = [{"model": "m", "text": shift + "a " * 16_000 + emoji * 1000}]
    assert by_rows(open_file(tmp_path, table(rows).encode(encoding))) == rows


def test_the_last_accent_of_a_long_file_decides_its_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 64)
    plain = b"model,text\n" + b"alder,plain\n" * 100
    assert by_rows(open_file(tmp_path, plain + b"birch,caf\xe9\n"))[-1]["text"] == "café"
    with pytest.raises(BadInput, match="line 103: the text stops being UTF-8"):
        open_file(tmp_path, "é\n".encode() + plain + b"birch,caf\xe9\n")


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.text("ab \n\r\",;\t'=\\é{[", max_size=8), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
)
@example(texts=[";;;;", ";;;;"], delimiter=",")
@example(texts=["a;b\na;b\na;b"] * 2, delimiter=",")
def test_any_text_comes_back_whole(tmp_path_factory, texts, delimiter):
    folder, rows = tmp_path_factory.getbasetemp(), [{"model": "m", "text": text, "id": "x"} for text in texts]
    for content in (table(rows, delimiter=delimiter), lines(rows), json.dumps({"data": rows})):
        reader = open_file(folder, content)
        assert by_rows(reader) == by_columns(reader) == rows


@pytest.mark.parametrize("count", [1, 2, 40])
@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_commas_in_every_cell_do_not_pass_for_the_delimiter(tmp_path, delimiter, count):
    rows = [{"chosen": f"{number},5 l", "rejected": "2,5 m"} for number in range(count)]
    assert by_rows(open_file(tmp_path, table(rows, delimiter=delimiter))) == rows


@pytest.mark.parametrize("window", [1, 7, 50])
def test_json_reads_alike_wherever_its_window_ends(tmp_path, monkeypatch, window):
    monkeypatch.setattr(json_text, "BLOCK_BYTES", window)
    rows = [{"a": 1.5e10, "b": [True, None], "c": "\U0001f600é" * size} for size in range(12)]
    assert by_rows(open_file(tmp_path, json.dumps({"n": 123456.75, "data": rows}))) == rows


@pytest.mark.parametrize(
    ("way", "place"),
    [
        ("jsonl", "line 3"),
        ("json", "row 3"),
        ("json indented", "line 12"),
        ("csv under a title", "line 7"),
        ("xlsx", "row 6"),
    ],
)
def test_a_row_knows_its_place(tmp_path, way, place):
    assert open_file(tmp_path, SAVED[way]).place(2) == f"votes, {place}"


def test_a_folder_is_its_shards_in_order_whatever_their_columns(tmp_path):
    (tmp_path / "part-1.parquet").write_bytes(saved(parquet.write_table, [{"n": 1}]))
    (tmp_path / "part-2.csv.gz").write_bytes(gzip.compress(b"n,late\n2,x\n"))
    (tmp_path / "state.json").write_text("{}")
    reader = Reader(Source(tmp_path, "set"))
    assert by_columns(reader) == [{"n": "1", "late": None}, {"n": "2", "late": "x"}]
    assert reader.place(1) == "set/part-2.csv.gz, line 2"


def test_columns_keep_long_ids_nested_values_and_mixed_types(tmp_path):
    rows = [{"id": 2**64 + 1, "v": [{"role": "user"}]}, {"id": 2**64 + 2, "v": "plain"}]
    assert by_columns(open_file(tmp_path, lines(rows))) == [{**row, "id": str(row["id"])} for row in rows]


def test_typed_cells_are_what_json_could_hold(tmp_path):
    row = {"time": datetime(2025, 3, 1, tzinfo=UTC), "n": float("nan"), "text": "a\0"}
    expected = {"time": "2025-03-01 00:00:00+00:00", "n": None, "text": "a\ufffd"}
    assert by_rows(open_file(tmp_path, saved(parquet.write_table, [row]))) == [expected]
    assert repr(by_rows(open_file(tmp_path, workbook([["a", "b"], [3, 0.5]])))) == "[{'a': 3, 'b': 0.5}]"


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(SAVED["csv gzipped"])))
    reader = Reader(Source.named("-"))
    assert by_rows(reader) == by_rows(reader) == ROWS


def test_a_hub_name_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(BadInput, match=r"hf:a/b: .*pip install 'datasets"):
        Source.named("hf:a/b")


REFUSED = {
    "line 3: 3 cells under 2 columns": "a,b\n1,2\n1,2,3\n4,5\n",
    "line 2: a quoted cell does not end": 'a,b\n1,"2\n3,4\n',
    "line 1: two columns are named 'a'": "a,b,a\n1,2,3\n",
    "line 3: not valid JSON": '[\n{"a": 1},\n{"a": }]',
    "line 1: not valid JSON": '{"a": 1\n{"a": 2}\n',
    "line 2: not a JSON object": '{"a": 1}\n[1]\n',
    "line 2: nested over 100": '{"a": 1}\n{"a": ' + "[" * 101 + "]" * 101 + "}",
    "line 1: nested over 100": "[" * 900 + "\n" + "[" * 900,
    "line 3: the text stops being UTF-8": "a,b\né,1\n".encode() + b"\xe9,2\n",
    "both 'train' and 'test' hold rows": json.dumps({"train": ROWS, "test": ROWS}),
    "cannot be read as Parquet": SAVED["parquet"][:-20],
    "not a workbook": SAVED["xlsx"][:-40],
    "packed with xz": b"\xfd7zXZ\0",
    "line 2: over 2,000 characters": '{"a": 1}\n{"a": "' + "x" * 2000 + '"}\n',
    "line 1: over 2,000 characters": '[{"a": "' + "x" * 5000,
    "unpacks to over 500 times": gzip.compress(b"\n" * 2**21),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_place_and_cause(tmp_path, monkeypatch, cause):
    monkeypatch.setattr(sources, "MAX_ROW_CHARACTERS", 2000)
    monkeypatch.setattr(sources, "ALWAYS_UNPACKED_BYTES", 0 if "unpacks" in cause else 2**20)
    with pytest.raises(BadInput, match=f"^votes.*{cause}"):
        by_columns(open_file(tmp_path, REFUSED[cause]))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (['"Hello" is a word', "b"], ['"Hello" is a word', "b"]),
        (['"never closed', "b"], ['"never closed', "b"]),
        (["a"] * 80 + ['"late" quote'], ["a"] * 80 + ['"late" quote']),
        (['"say ""hi"""', '"two\nlines"'], ['say "hi"', "two\nlines"]),
        (['"say ""hi"""', "b"], ['say "hi"', "b"]),
    ],
)
def test_a_tsv_is_read_without_quoting_if_only_that_fits(tmp_path, written, read):
    (path := tmp_path / "rows.tsv").write_text("text\tid\n" + "".join(f"{cell}\t1\n" for cell in written))
    source = Source.named(str(path))
    assert [record.fields["text"] for record in Reader(source)] == read
    assert Reader(source).columns(lambda _: True)[0]["text"].to_pylist() == read


def test_what_looks_like_a_comment_within_a_text_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(json_text, "BLOCK_BYTES", 7)
    rows = [{"text": text, "model": "a"} for text in ("# Title", 'see http://x \\" /* y */ [1,] {2,}', "// z")]
    assert by_rows(open_file(tmp_path, json.dumps(rows).replace('"}', '",}'))) == rows
    assert by_rows(open_file(tmp_path, table(rows))) == rows
    assert by_rows(open_file(tmp_path, "text,model,unused\n# Title,a\n")) == rows[:1]


def test_the_only_row_of_json_lines_may_hold_a_list_of_objects(tmp_path):
    row = {"question": "Which?", "games": [{"score": "A>B"}, {"score": "B>A"}]}
    (path := tmp_path / "one.jsonl").write_text(lines([row]))
    assert by_rows(Reader(Source(path, path.name))) == [row]


def test_rows_that_stop_short_of_their_header_keep_their_delimiter(tmp_path):
    content = '"hit","note","choice","approve","reject"\n' + '"H1","batch:1;form:2;","a"\n' * 3
    assert by_rows(open_file(tmp_path, content)) == [{"hit": "H1", "note": "batch:1;form:2;", "choice": "a"}] * 3


VOTES = "model_a,model_b,winner,count\nalder,birch,a,3\nmean,birch,b,4\n"


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (VOTES + "Total,,,7\n", 4, "row of totals"),
        (VOTES + ",,Sum:,7\n", 4, "row of totals"),
        (workbook([row.split(",") for row in VOTES.split()] + [["TOTAL", "", "", 7]]), 4, "row of totals"),
        (VOTES.replace("\n", "\n-,-,,(votes)\n", 1), 2, "row of units"),
        (f"```csv\n{VOTES}```\n", 5, "closing Markdown fence"),
        ('```\n{"model_a": "x", "model_b": "y", "winner": "a"}\n```', 3, "closing Markdown fence"),
        ('```json\n[\n{"model_a": "x", "model_b": "y", "winner": "a"}\n]\n```\n', 5, "closing Markdown fence"),
    ],
    ids=range(7),
)
def test_a_row_that_is_no_data_is_named(tmp_path, command, content, line, cause):
    path = open_file(tmp_path, content).source.path
    for arguments in (("import", "study", path), ("rank", path)):
        with pytest.raises(CommandError, match=f"(line|row) {line}: this is a {cause}"):
            command(*arguments)
    assert command("import", "study", path, "--skip-bad")["rejected_count"] == 1
