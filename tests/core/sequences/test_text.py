import pytest

from tests.naive.sessions import clicks, random_clicks
from tests.support import search
from trodden.core.kinds import kind_named
from trodden.core.times import SECOND

EVENTS = clicks("a bc", "a bc", "a")


def spmf(kind, events, **options):
    return b"".join(kind_named(kind).load().spmf(search(kind, events, **options))).decode().splitlines()


def test_spmf_lines():
    assert spmf("sequences", EVENTS, select="closed") == ["a -1 #SUP: 3", "a -1 b c -1 #SUP: 2"]
    assert spmf("paths", EVENTS, select="maximal") == ["a -1 b -1 c -1 #SUP: 2"]
    assert spmf("sequences", EVENTS, min_confidence=1, rules="all", top=1) == ["b -1 ==> a -1 b -1 #SUP: 2 #CONF: 1"]
    assert spmf("sequences", EVENTS, min_confidence=0.6, top=1) == [
        "a -1 ==> a -1 b -1 #SUP: 2 #CONF: 0.6666666666666666"
    ]
    assert spmf("sequences", EVENTS, min_support=9) == []


@pytest.mark.parametrize(
    ("item", "written"),
    [("a b\n", "a%20b%0A"), ("-1", "%2D1"), ("-10", "-10"), ("#SUP:", "%23SUP:"), ("%20", "%2520"), ("5%é", "5%é")],
)
def test_no_item_passes_for_spmf_syntax(item, written):
    assert spmf("paths", [{"user": "u", "time": SECOND, "item": item}], min_support=1) == [f"{written} -1 #SUP: 1"]


@pytest.mark.oracle
@pytest.mark.parametrize("seed", range(3))
def test_texts_spell_the_patterns(seed):
    events = [
        event | {"item": event["item"] * (1 + ord(event["item"][-1]) % 4 * 5)}
        for event in random_clicks(seed, sessions=8)
    ]
    for kind, column in ("sequences", "elements"), ("paths", "items"):
        table = search(kind, events, min_support=2, max_length=3).patterns
        patterns = [[[step] if kind == "paths" else step for step in steps] for steps in table[column].to_pylist()]
        lines = [
            "".join(" ".join(element) + " -1 " for element in pattern) + f"#SUP: {support}"
            for pattern, support in zip(patterns, table["support"].to_pylist(), strict=True)
        ]
        assert len(lines) > 2
        assert spmf(kind, events, min_support=2, max_length=3) == lines
        cells = kind_named(kind).load().to_csv_columns(table[2:])[column].to_pylist()
        assert cells == [" > ".join(map(" + ".join, pattern)) for pattern in patterns[2:]]


def test_spmf_in_many_pieces(monkeypatch):
    events = random_clicks(1, sessions=30)
    whole = spmf("sequences", events)
    monkeypatch.setattr("trodden.core.sequences.text._ROWS_AT_ONCE", 7)
    assert spmf("sequences", events) == whole


@pytest.mark.parametrize(
    ("kind", "options", "texts", "ratio"),
    [
        ("sequences", {}, ["a > b + c"], "66.7%"),
        ("paths", {}, ["a > b > c"], "66.7%"),
        ("sequences", {"min_confidence": 1, "rules": "all", "top": 1}, ["a > b", "a > b + c"], "100.0%"),
    ],
)
def test_cells_for_csv_and_tables(kind, options, texts, ratio):
    entry, patterns = kind_named(kind), search(kind, EVENTS, select="maximal", **options).patterns
    assert list(entry.load().to_csv_columns(patterns).to_pylist()[0].values())[:-2] == [*texts, 2]
    assert list(entry.row(patterns.to_pylist()[0]).values()) == [*texts, "2", ratio]
    assert entry.load().to_csv_columns(search(kind, EVENTS, min_support=9, **options).patterns).num_rows == 0
