"""The ids that `forget` erases, and where each counts: in events, and in the rows that reports have made of them.

A tag may name a person too, as `driver` does, so an id counts in every tag. A bare number does not, unless its tag is
named: to forget bus 7 must not erase line 7.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

from trodden.core.errors import UsageError
from trodden.core.options.conditions import NUMBER


class Forgotten(NamedTuple):
    ids: list[str]
    tag: str
    """If it is set, the ids count in this tag and nowhere else."""

    @staticmethod
    def of(ids: Iterable[str], tag: str | None = None) -> "Forgotten":
        as_stored = [normalize("NFC", id).strip() for id in ids]
        if not as_stored or not all(as_stored):
            raise UsageError("an id to forget cannot be empty")
        return Forgotten(as_stored, (tag or "").lower())

    @property
    def in_tags(self) -> list[str]:
        return self.ids if self.tag else [id for id in self.ids if not re.fullmatch(NUMBER, id)]

    def under(self, key: str) -> list[str]:
        """Return the ids that count under a key of a device's row."""
        if self.tag:
            return self.ids if key.lower() in (self.tag, f"tag_{self.tag}") else []
        return self.ids if key == "device" else self.in_tags
