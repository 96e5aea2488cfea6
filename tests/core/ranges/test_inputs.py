"""From files and tables to answers."""

import json

import pyarrow as pa
import pytest

import trodden
from trodden.core.errors import UsageError

ROWS = [(15, 30, 54, 78), (13, 31, 54, 78), (15, 30, 52, 78)]


def csv(header, rows, separator=","):
    return "\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n"


def lines(shape):
    return "".join(json.dumps(shape(*row)) + "\n" for row in ROWS)


def mine(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text)
    return trodden.mine("ranges", tmp_path / name, **{"select": "all", "min_support": "3%"} | options)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", csv("A1 Min;a1 max;A2 (low);A2 (high)", ROWS, ";"), {}),
        ("a.csv", csv("A1,A1_error,A2,A2_error", [(22.5, 7.5, 66, 12), (22, 9, 66, 12), (22.5, 7.5, 65, 13)]), {}),
        ("a.csv", csv("von,bis,A2_min,A2_max", ROWS), {"fields": {"A1_min": "von", "A1_max": "bis"}}),
        ("a.jsonl", lines(lambda a, b, c, d: {"A1": [a, b], "A2": [c, d], "tags": ["x", "y"]}), {}),
        ("a.jsonl", lines(lambda a, b, c, d: {"A1": {"min": a, "max": b}, "A2_min": c, "A2_max": d}), {}),
        (
            "a.jsonl",
            lines(lambda a, b, c, d: {"A2": [c, d]} | ({"A1": [a, b]} if a < 15 else {"A1_min": a, "A1_max": b})),
            {},
        ),
    ],
)
def test_every_form_gives_the_same_answer(tmp_path, name, text, options):
    plain = mine(tmp_path, "plain.csv", csv("A1_min,A1_max,A2_min,A2_max", ROWS))
    assert plain.total == 13
    assert mine(tmp_path, name, text, **options).patterns == plain.patterns


def test_letter_case_changes_only_how_names_are_shown(tmp_path):
    def folded(answer):
        return json.loads(json.dumps(answer.patterns).lower())

    rows = [(0, 2, 0, 2), (1, 2, 1, 2), (1, 2, 1, 2)]
    for select in ("all", "summary"):
        lower = mine(tmp_path, "lower.csv", csv("a_min,a_max,b_min,b_max", rows), select=select)
        upper = mine(tmp_path, "upper.csv", csv("a_min,a_max,B_MIN,B_MAX", rows), select=select)
        assert folded(upper) == lower.patterns != upper.patterns
        assert list(map(str.lower, upper.to_pandas().columns)) == list(lower.to_pandas().columns)
        both = trodden.mine("ranges", tmp_path, select=select, min_support="3%")
        assert (both.patterns, both["input"]["units"]) == (lower.patterns, 3)


@pytest.mark.parametrize(
    "form", [lambda name, high: {name: [0, high]}, lambda n, high: {f"{n}_min": 0, f"{n}_max": high}]
)
def test_spellings_may_differ_within_a_file(tmp_path, form):
    text = "".join(json.dumps(form(name, high)) + "\n" for name, high in (("TEMP", 1), ("Temp", 2), ("TEMP", 2)))
    [best] = mine(tmp_path, "a.jsonl", text, top=1, attributes="temp").patterns
    assert best == {"ranges": {"Temp": [0, 1]}, "support": 2, "share": 0.666667}


@pytest.mark.parametrize("options", [{"step": "tmep=1"}, {"attributes": "wind,tmep"}])
def test_mine_refuses_an_attribute_that_its_input_lacks(tmp_path, options):
    with pytest.raises(UsageError, match=f"{next(iter(options))} names 'tmep'.*did you mean temp"):
        mine(tmp_path, "a.csv", csv("Temp_min,Temp_max,wind_min,wind_max", ROWS), **options)


def test_a_table_with_a_column_of_pairs():
    answer = trodden.mine("ranges", pa.table({"a": [[0, 2], [1, 2], None]}), select="all", top=1)
    assert answer.patterns == [{"ranges": {"a": [1, 2]}, "support": 1.5, "share": 0.5}]


def test_bad_readings_are_counted_and_equal_rows_stay_apart(tmp_path):
    answer = mine(tmp_path, "a.csv", "a_min,a_max,b_min,b_max\n1,2,,\n1,2,,\n1,2,4,3\n1,,,\n1,1e200,,\n1,2,5,\n")
    assert answer.rejected == {"low_above_high": 1, "out_of_range": 1}
    assert answer.patterns == [{"ranges": {"a": [1, 2]}, "support": 3, "share": 0.75}]


def test_a_file_with_no_interval_lists_its_columns(tmp_path):
    with pytest.raises(UsageError, match=r"NAME_min and NAME_max.*time, temp"):
        mine(tmp_path, "a.csv", "time,temp\n1,2\n")


def test_a_sliding_window_needs_times(tmp_path):
    with pytest.raises(UsageError, match="no time"):
        mine(tmp_path, "a.csv", "a_min,a_max\n1,2\n", window="1h")
