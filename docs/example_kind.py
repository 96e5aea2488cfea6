"""A whole kind, which lists the colours that are seen most often: python docs/example_kind.py

In the project, the class goes into a package in core/, and the entry into core/kinds.py, with a `load` that imports it
when called. tests/core/test_kinds.py then checks it with the other kinds.
"""

import numpy as np
import pyarrow as pa

import trodden
from trodden.core.events import TIME, Field
from trodden.core.kind import Recount, Result, UnkeyedKind
from trodden.core.kinds import KINDS, KindEntry
from trodden.core.options.base import option, option_set, whole
from trodden.core.options.common import Settings, SupportQuery
from trodden.core.window.time_range import in_range


@option_set
class ColourQuery(SupportQuery):  # each option becomes a flag, a config key and a URL parameter
    min_letters: int = option(whole(1), 1, "Leave out the colours with shorter names.")


class Colours(UnkeyedKind):  # each event is a unit; a kind with tracks or sessions subclasses Kind
    name = "colours"
    identity = ("colour",)  # the result's columns that say which pattern a row is; `recount` gets only these

    def fields(self, settings, columns):  # events that are equal in all of these are one, whatever their tags
        return TIME, Field("colour", "text", synonyms=("color",))

    def needs(self, settings, found, origin):
        return (("time",),), (("colour",),)  # each need lists the groups of fields that would meet it

    def recount(self, snapshot, query, patterns, executor):
        parts, names = in_range(snapshot.unit_parts(executor), query), snapshot.names("colour")
        codes = np.concatenate([np.zeros(0, np.int32), *(units["colour"] for units in parts)])
        counts = np.bincount(codes, minlength=len(names) + 1)  # the last is for -1, a name that no event has
        supports = counts[[names.code_of(name) for name in patterns["colour"].to_pylist()]]
        return Recount(pa.table({"support": supports}), codes.size)

    def search(self, snapshot, query, executor):
        names = snapshot.names("colour").texts.drop_null().to_pylist()
        rows = pa.table({"colour": pa.array([name for name in names if len(name) >= query.min_letters], pa.string())})
        measures, units = self.recount(snapshot, query, rows, executor)
        (least, most), supports = query.support_range(units), measures["support"].to_numpy()
        rows = rows.append_column("support", [supports]).filter((least <= supports) & (supports <= most))
        rows = rows.sort_by([("support", "descending"), ("colour", "ascending")])
        notes = () if len(rows) else ("No colour is frequent.",)  # an empty answer says why
        return Result(patterns=rows[: query.top or None], total=len(rows), units=units, notes=notes)

    def to_csv_columns(self, patterns):
        return patterns

    def sample(self):
        return pa.table({"time": [1, 2], "colour": ["red", "red"]}), {}


KINDS["colours"] = KindEntry(
    name="colours",
    summary="The colours that are seen most often.",
    units="sightings",
    settings=Settings,
    query=ColourQuery,
    row=lambda pattern: {"colour": pattern["colour"], "support": str(pattern["support"])},
    load=Colours,
)
seen = pa.table({"time": [1, 2, 3], "Color": ["red", "blue", "red"], "road": ["A1", "A1", "B7"]})
answer = trodden.mine("colours", seen, min_support=2, min_letters=3, by="road")
assert answer.patterns == [{"colour": "red", "support": 2, "by": {"A1": {"support": 1}, "B7": {"support": 1}}}]
print(answer)
