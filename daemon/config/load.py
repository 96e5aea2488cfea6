"""From config.toml to a `Config`, checked whole before anything connects.

Reading goes on past a fault, so that one run names them all, each with its key and, for common slips, its remedy.
"""

import glob
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from trodden.connectors.fields.names import simplified
from trodden.connectors.fields.presets import check_settings
from trodden.connectors.mqtt.options import Broker, MqttOptions, read_secret
from trodden.connectors.mqtt.topics import TopicPattern
from trodden.core.errors import UsageError, suggest
from trodden.core.kinds import KINDS, KindEntry, kind_named
from trodden.core.options.base import Option, Options
from trodden.core.options.common import Query, Settings
from trodden.daemon.config.destinations import DEVICE, Destination, destination, digest_of
from trodden.daemon.config.options import (
    READ_TOKEN_VARIABLE,
    WRITE_TOKEN_VARIABLE,
    ClusterOptions,
    Given,
    ReportOptions,
    ServiceOptions,
    SourceOptions,
    is_loopback,
    resolve_query,
    resolve_settings,
    unknown_option,
)
from trodden.daemon.output.formats import SERVED_TOP

T = TypeVar("T", bound=Options)
_NAME = re.compile(r"\w[\w.-]{0,63}")
_SHORTEST_TOKEN = 16
_SECTIONS = ("service", "mqtt", "cluster", "streams")


@dataclass(frozen=True)
class ReportConfig:
    options: ReportOptions
    destinations: tuple[Destination, ...]
    query: Query
    digest: str
    """Of all that decides which rows emerge, and who is told. A report with another starts over."""


@dataclass(frozen=True)
class StreamConfig:
    entry: KindEntry
    topics: tuple[str, ...]
    files: tuple[str, ...]
    settings: Settings
    defaults: Given
    reports: Mapping[str, ReportConfig] = field(default_factory=dict)

    def query(self, given: Given, also_known: tuple[str, ...] = ()) -> Query:
        """Return the stream's default query with the given options, which may not loosen its limits."""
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
        """Return, by key, all that only a restart can change."""
        sections: dict[str, Options | None] = {"service": self.service, "mqtt": self.mqtt, "cluster": self.cluster}
        values: dict[str, object] = {"a token": self.tokens}
        for name, stream in self.streams.items():
            sections[key := f"streams.{name}"] = stream.settings
            values |= {f"{key}.kind": stream.entry, f"{key}.topics": stream.topics, f"{key}.files": stream.files}
        for key, options in sections.items():
            values |= {f"{key}.{name}": getattr(options, name) for name in options.declared()} if options else {}
        return values


class ConfigError(UsageError):
    def __init__(self, faults: list[str]) -> None:
        more = f" (and {len(faults) - 1} more; `trodden check` lists them)" if faults[1:] else ""
        super().__init__(faults[0] + more)
        self.faults = faults


def load_config(path: Path) -> Config:
    return parse_config(_document(path), path.absolute().parent)


def load_streams(path: Path) -> Config:
    """Read only a config's state folder and what its streams keep, which takes none of its secrets."""
    streams = _document(path).get("streams", {})
    for stream in streams.values() if isinstance(streams, dict) else ():
        for key in ("reports", "topics") if isinstance(stream, dict) else ():
            stream.pop(key, None)
    return parse_config({"service": {"state": str(state_folder(path))}, "streams": streams}, path.absolute().parent)


def state_folder(path: Path) -> Path:
    """Return a config's state folder, without reading the secrets, which a backup job should not need."""
    return path.absolute().parent / service_address(path).state


def service_address(path: Path) -> ServiceOptions:
    """Read only where a config's daemon listens and keeps its state."""
    service = _document(path).get("service")
    return ServiceOptions.parse({key: service.get(key) for key in ("state", "listen") if isinstance(service, dict)})


def _document(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise UsageError(f"there is no {path}; `trodden init` writes one") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8, as TOML must be; save it in that encoding") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def parse_config(document: Mapping[str, Any], folder: Path) -> Config:
    """Check a parsed TOML document, whose paths are relative to `folder`."""
    reader = _Reader(folder)
    config = reader.config(document)
    if reader.faults:
        raise ConfigError(reader.faults)
    return config


class _Reader:
    """Builds a `Config`, and collects the faults that it meets in `faults`."""

    def __init__(self, folder: Path) -> None:
        self.faults: list[str] = []
        self._folder = folder
        self._has_mqtt = False

    @contextmanager
    def _at(self, key: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.faults.append(f"{key}: {error}")

    def _table(self, key: str, value: object) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.faults.append(f"{key}: must be a table, written [{key}]")
            return {}
        return dict(value)

    def _valid(
        self, key: str, table: Given, declared: Mapping[str, Option], unknown: Callable[[str], UsageError]
    ) -> dict[str, object]:
        """Return the entries that are right on their own, and record a fault for each of the others."""
        valid = {}
        for name, value in table.items():
            with self._at(f"{key}.{name}"):
                if name not in declared:
                    raise unknown(name)
                if declared[name].value.form not in ("geojson", "map"):
                    declared[name].parse(value)
                valid[name] = value
        return valid

    def _section(self, key: str, options: type[T], table: object) -> T:
        declared = options.declared()
        valid = self._valid(key, self._table(key, table), declared, lambda name: _misplaced(name, declared))
        with self._at(key):
            return options.parse(valid)
        return options()

    def config(self, document: Mapping[str, Any]) -> Config:
        for key in document.keys() - _SECTIONS:
            self.faults.append(f"{key}: {_misplaced(key, _SECTIONS)}")
        service = self._section("service", ServiceOptions, document.get("service", {}))
        tokens, mqtt, broker, streams = Tokens(), None, None, {}
        with self._at("service"):
            tokens = self._tokens(service)
        if "mqtt" in document:
            self._has_mqtt, mqtt = True, self._section("mqtt", MqttOptions, document["mqtt"])
            with self._at("mqtt"):
                broker = mqtt.broker(self._folder)
        cluster = self._cluster(document)
        if not document.get("streams"):
            self.faults.append('streams: there is none; add one such as [streams.fleet] with kind = "routes"')
        for name, table in self._named("streams", document.get("streams", {})):
            with self._at(f"streams.{name}"):
                streams[name] = self._stream(f"streams.{name}", table)
        with self._at("streams"):
            _refuse_clashes(streams)
        return Config(service, self._folder / service.state, tokens, mqtt, broker, streams, cluster)

    def _cluster(self, document: Mapping[str, Any]) -> ClusterOptions:
        faults = len(self.faults)
        cluster = self._section("cluster", ClusterOptions, document.get("cluster", {}))
        if "cluster" in document and not cluster.scheduler and len(self.faults) == faults:
            self.faults.append('cluster: needs a scheduler, such as scheduler = "tcp://10.0.0.5:8786"')
        return cluster

    def _tokens(self, service: ServiceOptions) -> Tokens:
        tokens = Tokens(
            read_secret(self._folder, service.read_token_file, READ_TOKEN_VARIABLE),
            read_secret(self._folder, service.write_token_file, WRITE_TOKEN_VARIABLE),
        )
        if not any(tokens) and not is_loopback(service.listen[0]):
            raise UsageError(
                f"listening on {service.listen[0]} needs a token in ${READ_TOKEN_VARIABLE} or read_token_file"
            )
        if any(token and (len(token) < _SHORTEST_TOKEN or not re.fullmatch("[!-~]+", token)) for token in tokens):
            raise UsageError(f"a token must have at least {_SHORTEST_TOKEN} ASCII characters, and no spaces")
        if tokens.read and tokens.read == tokens.write:
            raise UsageError("the read token and the write token must differ, or every reader could also write")
        return tokens

    def _named(self, key: str, tables: object) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, table in self._table(key, tables).items():
            if not isinstance(table, dict):
                self.faults.append(f"{key}.{name}: belongs in a table with a name, written [{key}.NAME]")
            elif not _NAME.fullmatch(name):
                self.faults.append(f"{key}.{name}: a name has up to 64 letters, digits, _, - and .")
            else:
                yield name, dict(table)

    def _stream(self, key: str, table: dict[str, Any]) -> StreamConfig:
        if "kind" not in table:
            raise UsageError(f"needs a kind: {', '.join(KINDS)}")
        entry, reports = kind_named(table.pop("kind")), table.pop("reports", {})
        sections = [options.declared() for options in (SourceOptions, entry.settings, entry.query)]
        declared = {name: option for section in sections for name, option in section.items()}
        valid = self._valid(key, table, declared, lambda name: _misplaced(name, (*declared, "reports"), entry))
        given_sources, given_settings, defaults = ({k: v for k, v in valid.items() if k in s} for s in sections)
        sources, settings = SourceOptions.parse(given_sources), resolve_settings(entry, given_settings, self._folder)
        if len(valid) == len(table):
            settings.check_for_stream()
            check_settings(entry.load(), settings)
        with self._at(f"{key}.topics"):
            if sources.topics and not self._has_mqtt:
                raise UsageError("needs an [mqtt] section with the broker's url")
            for topic in sources.topics:
                _refuse_misspelt_fields(TopicPattern(topic).names, entry, settings)
        files = tuple(_absolute_glob(self._folder, pattern) for pattern in sources.files)
        configs: dict[str, ReportConfig] = {}
        stream = StreamConfig(entry, sources.topics, files, settings, {"top": SERVED_TOP, **defaults}, configs)
        stream.query({})
        for name, report in self._named(f"{key}.reports", reports):
            with self._at(f"{key}.reports.{name}"):
                configs[name] = self._report(f"{key}.reports.{name}", report, stream)
        return stream

    def _report(self, key: str, table: Given, stream: StreamConfig) -> ReportConfig:
        own = ReportOptions.declared()
        declared = own | stream.entry.query.declared()
        valid = self._valid(key, table, declared, lambda name: unknown_option(stream.entry, name, tuple(declared)))
        options = ReportOptions.parse({name: value for name, value in valid.items() if name in own})
        given = {k: v for k, v in valid.items() if k not in own}
        query = stream.query(given)
        if query.is_live or query.having:  # a row behind `top` would raise no alert, and have no topic
            query = stream.query(given := {"top": 0} | given)
        destinations = tuple(
            destination(text, stream.entry, query.view, self._folder, has_mqtt=self._has_mqtt)
            for text in options.send_to
        )
        asked = sorted((name, value) for name, value in {**stream.defaults, **given}.items() if name != "title")
        digest = digest_of([stream.entry.name, asked, sorted(to.key for to in destinations)])
        return ReportConfig(options, destinations, query, digest)


def _absolute_glob(folder: Path, pattern: str) -> str:
    return str(Path(glob.escape(str(folder))) / Path(pattern).expanduser())


def _refuse_misspelt_fields(names: list[str], entry: KindEntry, settings: Settings) -> None:
    """Refuse a topic level that nothing refers to and whose name is nearly a field's. Any other name is allowed."""
    fields = entry.load().fields(settings, {})
    known = {word for field in fields for word in (field.name, *field.synonyms, *field.fallbacks)}
    for name in names:
        is_known = simplified(name) in known or name in str((settings.fields, settings.skip_if, settings.tags))
        if not is_known and (nearest := get_close_matches(name, [field.name for field in fields], 1, 0.82)):
            raise UsageError(f"{{{name}}} is no field; did you mean {{{nearest[0]}}}? Write + for a level to pass over")


def _misplaced(name: str, known: Mapping[str, Option] | tuple[str, ...], entry: KindEntry | None = None) -> UsageError:
    """Return the error for an unknown key, naming the section in which it belongs if there is one."""
    homes: dict[str, type[Options]] = {
        "service": ServiceOptions,
        "mqtt": MqttOptions,
        "cluster": ClusterOptions,
        "streams.NAME": SourceOptions,
        "streams.NAME.reports.NAME": ReportOptions,
    }
    for home, options in homes.items():
        if name in options.declared():
            return UsageError(f"{name} belongs under [{home}]")
    if entry:
        return unknown_option(entry, name, tuple(known))
    if any(name in kind.settings.declared() | kind.query.declared() for kind in KINDS.values()):
        return UsageError(f"{name} belongs under [streams.NAME]")
    return UsageError(f"unknown key; {suggest(name, known)}")


def _refuse_clashes(streams: Mapping[str, StreamConfig]) -> None:
    reports = [report for stream in streams.values() for report in stream.reports.values()]
    destinations = [to for report in reports for to in report.destinations]
    targets = [(to.medium, to.target) for to in destinations if to.medium in ("file", "mqtt")]
    inputs = [topic for stream in streams.values() for topic in stream.topics if topic != "#"]
    for medium, target in targets:
        if targets.count((medium, target)) > 1:
            raise UsageError(f"two reports are sent to {medium}:{target}, and would overwrite each other")
        if medium == "file" and any(Path(target).match(files) for stream in streams.values() for files in stream.files):
            raise UsageError(f"a report is sent to {target}, which a stream follows as its input")
        for topic in inputs if medium == "mqtt" and DEVICE in target else ():
            if TopicPattern(topic).match(target) is not None:
                raise UsageError(f"a report is sent to {target}, where it would hide the events of {topic}")
