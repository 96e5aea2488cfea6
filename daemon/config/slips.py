"""Slips that are easy to make in a config, each with its remedy."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path

from trodden.connectors.fields.names import simplified
from trodden.connectors.mqtt.options import MqttOptions
from trodden.core.errors import UsageError, suggest
from trodden.core.kinds import KINDS, KindEntry
from trodden.core.options import Option, Options
from trodden.core.query import Settings
from trodden.daemon.cluster.options import ClusterOptions
from trodden.daemon.config.model import StreamConfig
from trodden.daemon.config.sections import (
    ReportOptions,
    ServiceOptions,
    SourceOptions,
)
from trodden.daemon.resolve import unknown_option


def refuse_misspelt_fields(names: list[str], entry: KindEntry, settings: Settings) -> None:
    """A level may have any name, but one that is nearly a field's, and that nothing refers to, is a slip."""
    fields = entry.load().fields(settings, {})
    known = {word for field in fields for word in (field.name, *field.synonyms, *field.fallbacks)}
    for name in names:
        is_known = simplified(name) in known or name in str((settings.fields, settings.skip_if))
        if not is_known and (nearest := get_close_matches(name, [field.name for field in fields], 1, 0.82)):
            raise UsageError(f"{{{name}}} is no field; did you mean {{{nearest[0]}}}? Write + for a level to pass over")


def misplaced(name: str, known: Mapping[str, Option] | tuple[str, ...], entry: KindEntry | None = None) -> UsageError:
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


def refuse_clashes(streams: Mapping[str, StreamConfig]) -> None:
    reports = [report for stream in streams.values() for report in stream.reports.values()]
    targets = [to[:2] for report in reports for to in report.destinations if to.target]
    for medium, target in targets:
        if targets.count((medium, target)) > 1:
            raise UsageError(f"two reports are sent to {medium}:{target}, and would overwrite each other")
        if medium == "file" and any(Path(target).match(files) for stream in streams.values() for files in stream.files):
            raise UsageError(f"a report is sent to {target}, which a stream follows as its input")
