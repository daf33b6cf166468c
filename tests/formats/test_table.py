import gzip

import numpy as np
import pandas as pd
import pytest

from karyoflow.errors import InputError
from karyoflow.formats import table as table_module
from karyoflow.formats.output import write_matrix, write_table, write_table_blocks
from karyoflow.formats.table import read_table

CLEAN = "name\tstart\tgc\n001\t0\t0.41\nNA\t1500000\t0.5\na b\t2000\t\n"
SAVED = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "spaces after commas": CLEAN.replace("\t", ", "),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "quoted decimal commas": 'name,start,gc\n001,0,"0,41"\nNA,1500000,"0,5"\na b,2000,\n',
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("name\tstart\tgc", " Name\tSTART \tGC"),
    "commented header": "#" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\t\t\n\n"),
    "title": "Counts, by bin\n\n" + CLEAN,
    "padded title": "Counts,,\n,,\n" + CLEAN.replace("\t", ","),
    "comments": "# made today\n" + CLEAN + "# the end\n",
    "separator hint": "sep=;\n" + CLEAN.replace("\t", ";"),
    "trailing tabs": CLEAN.replace("\n", "\t\t\n"),
    "empty first column": "".join(f"\t{line}\n" for line in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1500000", "1,500,000").replace("2000", "2,000"),
    "German thousands": "name;start;gc\n001;0;0,41\nNA;1.500.000;0,5\na b;2.000;\n",
    "percent": CLEAN.replace("0.41", "41%").replace("0.5", "50 %"),
    "scientific": CLEAN.replace("1500000", "1.5E+06"),
    "written by R": '"name" "start" "gc"\n"001" 0 0.41\n"NA" 1500000 0.5\n"a b" 2000 NA\n',
    "line break in a note": 'name,start,gc,note\n001,0,0.41,"one\ntwo"\nNA,1500000,0.5,\na b,2000,,\n',
}


def save(tmp_path, text, name="table.txt"):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("header", [True, None])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_reads_alike(tmp_path, form, header):
    table = read_table(save(tmp_path, SAVED[form]), header)
    assert table.text(table.require("name")).tolist() == ["001", "NA", "a b"]
    values = table.numbers([table.require("start"), table.require("gc")])
    np.testing.assert_allclose(values, [[0, 0.41], [1_500_000, 0.5], [2000, np.nan]])


def test_a_table_without_a_header_keeps_its_first_row(tmp_path):
    table = read_table(save(tmp_path, "#N/A,1,,\n1,?,0,1\n0,0,0,NA\n"), header=None)
    assert not table.has_header
    np.testing.assert_array_equal(table.numbers(range(4))[0], [np.nan, 1, np.nan, np.nan])


def test_row_names_without_a_heading_do_not_shift_the_columns(tmp_path):
    table = read_table(save(tmp_path, "a\tb\nr1\t1\t2\nr2\t3\t4\n"))
    assert table.numbers("a").tolist() == [1, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        pytest.param("\n" * 500_001, "empty or comment lines", id="endless preamble"),
        ("a\tb\n1\t2\n\n3\tx\n", r"line 4, column 'b': 'x' is not a number"),
        ("a;b\n1;1,234\n2;3\n", "line 2.*decimals or thousands"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: 3 fields"),
        ("a,b\n1,2\n3,4\n5\n", "line 4.*cut short"),
        ("a,b,B\n1,2,3\n", "more than one column"),
        ("a,c\n1,2\n", "needs a column named 'b'"),
        ('a,b\n1,"2\n3,4\n', "line 2: a quote"),
        ("a\tb\n1\t2\n".encode("utf-16"), "UTF-8"),
        (gzip.compress(b"a\tb\n" + b"1\t2\n" * 5000)[:-20], "truncated"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        table = read_table(save(tmp_path, content))
        table.numbers(table.require("b"))
    assert "table.txt" in str(caught.value)


def test_too_many_rows_are_refused(tmp_path):
    with pytest.raises(InputError, match="more than 3 rows"):
        len(read_table(save(tmp_path, "a\tb\n" + "1\t2\n" * 4), max_rows=3))


def test_a_table_too_large_to_keep_is_streamed_with_the_same_values(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "_BLOCK_CHARS", 50)
    monkeypatch.setattr(table_module, "_KEPT_CHARS", 200)
    table = read_table(save(tmp_path, "a\tb\n" + "".join(f"r{i}\t{i}\n\n" for i in range(300))))
    assert table.numbers("b").tolist() == list(range(300))
    assert (table.text("a")[-1], table.line_of(299)) == ("r299", 600)


@pytest.mark.parametrize("scale", [1, 1000, -3, 10**7, 0.0137])
def test_a_written_matrix_reads_back(tmp_path, scale):
    names = ["001", "NA", 'say "x"', "x;y", "<b>", "=1+1", "é"]
    values = np.random.default_rng(0).integers(0, 50, (7, 40)).T * scale
    write_matrix(tmp_path / "m.tsv.gz", {"row": [f"r {i}" for i in range(40)]}, names, values)
    table = read_table(tmp_path / "m.tsv.gz")
    assert table.names == ["row", *names] == list(pd.read_csv(tmp_path / "m.tsv.gz", sep="\t").columns)
    np.testing.assert_allclose(table.numbers(names), values, atol=5e-5)


def test_missing_values_are_written_empty(tmp_path):
    write_table(tmp_path / "t.tsv", {"a": ["x", None], "b": np.array([np.nan, 0.123456]), "c": np.array([True, False])})
    assert (tmp_path / "t.tsv").read_text() == "a\tb\tc\nx\t\tTrue\n\t0.1235\tFalse\n"


@pytest.mark.parametrize("delimiter", ["\t", ";"])
@pytest.mark.parametrize("exons", [["1,2"] + ["3"] * 99, ["1,2"] * 100])
def test_a_comma_in_another_column_does_not_change_a_number(tmp_path, delimiter, exons):
    text = "exon\tdepth\n" + "".join(f"{exon}\t2.274\n" for exon in exons)
    assert set(read_table(save(tmp_path, text.replace("\t", delimiter))).numbers("depth")) == {2.274}


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        (["2.000"] * 99 + ["1.500.000"], [2000] * 99 + [1_500_000]),
        (["1,234"] * 99 + ["0,5"], [1.234] * 99 + [0.5]),
        (["1,234"] * 99 + ["987"], [1234] * 99 + [987]),
        (["1.234"] * 99 + ["987"], [1234] * 99 + [987]),
        (["1.234", "987", "12.5"] * 9, [1.234, 987, 12.5] * 9),
        (["1"] * 99 + ["0.75"], [1] * 99 + [0.75]),
        (["7", "NA", "3000000000", "+2", " 5 "], [7, np.nan, 3e9, 2, 5]),
    ],
)
@pytest.mark.parametrize("width", [2, 100])
def test_a_columns_own_fields_say_how_it_is_spelt_however_late_they_come(tmp_path, monkeypatch, fields, values, width):
    monkeypatch.setattr(table_module, "_BLOCK_CHARS", 300)
    text = "".join("r\t" * (width - 1) + f"{field}\n" for field in ["v", *fields])
    np.testing.assert_array_equal(read_table(save(tmp_path, text)).numbers("v"), values)


@pytest.mark.parametrize("seed", range(8))
def test_any_columns_of_any_table_are_read_as_pandas_reads_them(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(table_module, "_BLOCK_CHARS", 2000)
    monkeypatch.setattr(table_module, "_KEPT_CHARS", 5000)
    rng = np.random.default_rng(seed)
    width = rng.choice([5, 150])
    values = rng.normal(0, 500, (60, width)).round(seed % 3)
    values[rng.random(values.shape) < 0.02 * (seed % 2)] = np.nan
    frame = pd.DataFrame(values).add_prefix("c").assign(c2=[f"é {row}" for row in range(60)])
    text = frame.to_csv(index=False, na_rep="NA", float_format="%g")
    table = read_table(save(tmp_path, text.replace("\n", "\n\n", 7)))
    for _ in range(4):
        names = rng.choice(frame.columns.drop("c2"), rng.integers(1, width)).tolist()
        np.testing.assert_array_equal(table.numbers(names), frame[names])
        assert table.text("c2").tolist() == frame.c2.tolist() == [row[2] for row in table.rows()]


def test_a_table_written_in_blocks_is_the_table_written_whole(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "a": rng.choice(["x", 'y"', "é"], 50).astype(object),
        "b": rng.integers(-9, 9, 50),
        "c": rng.normal(size=50),
    }
    write_table_blocks(
        tmp_path / "t.tsv",
        ({name: column[rows] for name, column in columns.items()} for rows in np.split(np.arange(50), [0, 20])),
    )
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "t.tsv", sep="\t"), pd.DataFrame(columns).round(4), check_dtype=False
    )


@pytest.mark.parametrize("threads", [1, 3])
def test_written_lines_equal_a_plain_join(tmp_path, monkeypatch, threads):
    monkeypatch.setattr("karyoflow.formats.output._BLOCK_ROWS", 7)
    rng = np.random.default_rng(threads)
    spelt = {"": "", None: "", "é": "é", "a\tb": '"a\tb"', "long" * 500: "long" * 500, 1.5: "1.5"}
    words = np.repeat(rng.choice(np.array(list(spelt), dtype=object), 40), rng.integers(1, 4, 40)).tolist()
    numbers = rng.integers(-(10**12), 10**12, len(words))
    write_table_blocks(tmp_path / "t.tsv", [{"a": words, "b": numbers, "c": words}], threads=threads)
    lines = [f"{spelt[word]}\t{number}\t{spelt[word]}\n" for word, number in zip(words, numbers, strict=True)]
    assert (tmp_path / "t.tsv").read_text(encoding="utf-8") == "a\tb\tc\n" + "".join(lines)


def test_threads_read_the_same_numbers_and_find_the_same_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "_BLOCK_CHARS", 300)
    values = np.random.default_rng(0).integers(0, 999, (200, 70))
    text = pd.DataFrame(values).add_prefix("c").to_csv(index=False)
    blocks = read_table(save(tmp_path, text)).number_blocks(range(70), threads=3)
    np.testing.assert_array_equal(np.concatenate(list(blocks)), values)
    with pytest.raises(InputError, match="line 202, column 'c0': 'x' is not a number"):
        list(read_table(save(tmp_path, text + "x" + ",1" * 69)).number_blocks(range(70), threads=3))
