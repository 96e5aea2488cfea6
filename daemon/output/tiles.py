"""The address of a street map's tiles."""

import re
from dataclasses import dataclass

from trodden.core.options import Value

OPEN_STREET_MAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
OPEN_STREET_MAP_CREDIT = "© OpenStreetMap contributors"
# The origin becomes part of a Content-Security-Policy, so it may hold nothing that means something there.
_ADDRESS = re.compile(r"https?://(\{s\}\.)?[A-Za-z0-9.-]+(:\d{1,5})?/([^\s{}]|\{([zxyr]|-y)\})*")


def _tiles(given: object) -> str:
    text = str(given)
    if not (_ADDRESS.fullmatch(text) and "{z}" in text and "{x}" in text and "y}" in text):
        raise ValueError("must be an address with {z}, {x} and {y}, such as https://tiles.example.org/{z}/{x}/{y}.png")
    return text


@dataclass(frozen=True)
class Tiles:
    address: str = OPEN_STREET_MAP
    credit: str = OPEN_STREET_MAP_CREDIT

    @property
    def origin(self) -> str:
        """As a Content-Security-Policy writes it."""
        return "/".join(self.address.split("/")[:3]).replace("{s}", "*")


TILES = Value("URL", _tiles)
