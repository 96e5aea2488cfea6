"""What every format gives the decoder: raw rows, each with the plan that reads it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.connectors.cells.arrays import whole
from trodden.connectors.decoded import Tally
from trodden.connectors.fields.expressions import Cells
from trodden.connectors.fields.plans import Plan
from trodden.core.arrays import Ints, Mask

Locate = Callable[[int], tuple[str, str | bytes]]
"""Gives a row's source, such as file:line, and its text."""


class Part(NamedTuple):
    """The rows of a batch that share a plan."""

    plan: Plan
    cells: Cells
    rows: Ints


@dataclass(frozen=True)
class Batch:
    parts: list[Part]
    locate: Locate
    tally: Tally = field(default_factory=Tally)
    """What the format has already left out."""
    messages: Ints | None = None
    """The number of each row's message."""
    retained: Mask | None = None
    defaults: Mapping[str, object] = field(default_factory=dict)


def table_part(plan: Plan, table: pa.Table) -> list[Part]:
    cells = Cells(table.num_rows, lambda name: whole(table[name]))
    return [Part(plan, cells, np.arange(table.num_rows))] if table.num_rows else []
