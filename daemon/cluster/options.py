"""The [cluster] section of config.toml, and the cluster's one error. No query can name a scheduler."""

from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import urlsplit

from trodden.core.errors import UsageError
from trodden.core.options import Options, Value, option
from trodden.core.times import DURATION


class ClusterAway(UsageError):
    """The cluster cannot do the work, through no fault of the input or the query."""


def _address(given: object) -> str:
    text = str(given).strip()
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        if url.scheme in ("", "tcp", "tls") and url.hostname and url.port and url.path in ("", "/"):
            return text.removesuffix("/")
    except ValueError:
        pass
    raise ValueError("must be the address of a Dask scheduler, such as tcp://10.0.0.5:8786 or tls://10.0.0.5:8786")


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    scheduler: str | None = option(Value("ADDRESS", _address), None, "The Dask scheduler whose workers do the work.")
    heavy_after: int = option(DURATION, "1s", "A search that has run here for this long moves to the workers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler and not find_spec("distributed"):
            raise UsageError("scheduler needs Dask: pip install 'trodden[cluster]'")
