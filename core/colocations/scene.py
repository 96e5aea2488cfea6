"""The instances of one moment, laid out for a search."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from trodden.core.arrays import Columns, Ints
from trodden.core.colocations.sites import Merged, Sites
from trodden.core.colocations.space import Space
from trodden.core.errors import UsageError
from trodden.core.vocabulary import Names

MAX_FEATURES = 20_000


@dataclass(eq=False)
class Scene:
    sites: Sites
    numbers: dict[str, int]
    """The features, in the order of their numbers."""
    planar: int
    """How many instances have x, y."""

    @staticmethod
    def of(instances: Columns, names: Names, space: Space, spare: float = 0.0) -> Scene:
        """There must be an instance. Features are numbered rarest first, the order in which cliques are built."""
        totals = np.bincount(instances["feature"])
        codes = np.argsort(totals)[np.count_nonzero(totals == 0) :]
        if codes.size > MAX_FEATURES:
            raise UsageError(
                f"there are {codes.size:,} different features, and at most {MAX_FEATURES:,} can be mined; "
                "is feature read from a column of names or ids, rather than of categories?"
            )
        numbers = np.zeros_like(totals)
        numbers[codes] = np.arange(codes.size)
        features = numbers[instances["feature"]]
        merged = Merged.of(features, space.places(instances), np.ones_like(features))
        return Scene(
            Sites(space, merged, codes.size, spare),
            {names[code]: number for number, code in enumerate(codes.tolist())},
            int(np.count_nonzero(~instances["spherical"])),
        )

    @property
    def instances(self) -> int:
        return int(self.sites.totals.sum())

    def instances_at(self, share: Fraction, *, round_up: bool) -> Ints:
        """That share of each feature's instances, in exact arithmetic."""
        sign = -1 if round_up else 1
        return np.array(
            [sign * total * share.numerator // share.denominator * sign for total in self.sites.totals.tolist()]
        )
