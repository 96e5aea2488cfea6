"""A config that has passed its checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trodden.connectors.mqtt.options import Broker, MqttOptions
from trodden.core.kinds import KindEntry
from trodden.core.options import Options
from trodden.core.query import Query, Settings
from trodden.daemon.cluster.options import ClusterOptions
from trodden.daemon.config.sections import (
    ReportOptions,
    ServiceOptions,
)
from trodden.daemon.resolve import Given, resolve_query


class Destination(NamedTuple):
    medium: str
    target: str = ""
    format: str = "json"


@dataclass(frozen=True)
class ReportConfig:
    options: ReportOptions
    destinations: tuple[Destination, ...]
    query: Query


@dataclass(frozen=True)
class StreamConfig:
    entry: KindEntry
    topics: tuple[str, ...]
    files: tuple[str, ...]
    settings: Settings
    defaults: Given
    reports: Mapping[str, ReportConfig] = field(default_factory=dict)

    def query(self, given: Given, also_known: tuple[str, ...] = ()) -> Query:
        query = resolve_query(self.entry, self.settings, self.defaults, given, also_known=also_known)
        query.check_override(resolve_query(self.entry, self.settings, self.defaults))
        return query


class Tokens(NamedTuple):
    read: str | None = None
    write: str | None = None


@dataclass(frozen=True)
class Config:
    service: ServiceOptions
    state: Path
    tokens: Tokens = field(repr=False)
    mqtt: MqttOptions | None
    broker: Broker | None
    streams: Mapping[str, StreamConfig]
    cluster: ClusterOptions

    def fixed(self) -> dict[str, object]:
        """By key, all that only a restart can change."""
        sections: dict[str, Options | None] = {"service": self.service, "mqtt": self.mqtt, "cluster": self.cluster}
        values: dict[str, object] = {"a token": self.tokens}
        for name, stream in self.streams.items():
            sections[key := f"streams.{name}"] = stream.settings
            values |= {f"{key}.kind": stream.entry, f"{key}.topics": stream.topics, f"{key}.files": stream.files}
        for key, options in sections.items():
            values |= {f"{key}.{name}": getattr(options, name) for name in options.declared()} if options else {}
        return values
