"""`trodden check`: whether a config is valid, what it would do to the store, and what it makes of a message."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click

from trodden.connectors.decoded import Message
from trodden.connectors.formats.source import files_matching
from trodden.connectors.messages import MessageDecoder
from trodden.connectors.store.database import FILE_NAME, open_for_reading, refusing_damage
from trodden.connectors.store.event_log import EventLog, stored_streams
from trodden.core.errors import UsageError
from trodden.core.options.common import Query
from trodden.core.times import iso, retention_text
from trodden.daemon.cli.common import prepare_maps, say, with_config
from trodden.daemon.config.load import Config, ConfigError, StreamConfig, load_config
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.compiling import on_first_compile

_NAMING = ("having", "starts_with", "contains", "ends_with")


@click.command("check")
@with_config
@click.option("--message", nargs=2, metavar="TOPIC PAYLOAD", help="Print the events that a message gives, one a line.")
def check_command(config: Path, message: tuple[str, str] | None) -> int:
    """Validate a config, by default ./config.toml. Nothing is connected to or written, but for the cache."""
    try:
        loaded = load_config(config)
        prepare_maps(stream.settings for stream in loaded.streams.values())
        faults = [] if message else list(_faults_of_queries(loaded))
    except ConfigError as error:
        faults = error.faults
    for fault in faults:
        say(fault)
    if faults:
        return 2
    if message:
        return _show_message(loaded, Message(message[0], os.fsencode(message[1])))
    click.echo(f"{config} is valid.")
    for name, stream in loaded.streams.items():
        files = (pattern + _absence(pattern) for pattern in stream.files)
        click.echo(f"  {name}: {stream.entry.name} from {', '.join([*stream.topics, *files, 'HTTP'])}")
        click.echo(f"    {retention_text(stream.settings.window)}; reports: {', '.join(stream.reports) or 'none'}")
    try:
        for warning in _store_warnings(loaded):
            click.echo(f"Note: {warning}.")
    except (UsageError, OSError) as error:  # often only because another user runs the daemon
        click.echo(f"Note: the store was not compared with it: {error}.")
    return 0


def _faults_of_queries(config: Config) -> Iterator[str]:
    """Try the queries that name a measure or a place, since only a search knows which there are."""
    on_first_compile(say)
    for name, stream in config.streams.items():
        queries = {f"streams.{name}": stream.query({})}
        queries |= {f"streams.{name}.reports.{title}": report.query for title, report in stream.reports.items()}
        for key, query in queries.items():
            if any(getattr(query, option, None) for option in _NAMING) and (fault := _fault_of(query, stream)):
                yield f"{key}: {fault}"


def _fault_of(query: Query, stream: StreamConfig) -> UsageError | None:
    from trodden.core.answering.ask import ask  # these load the kernels, which most configs do without
    from trodden.core.executor import SearchExecutor
    from trodden.core.window.snapshot import Extract

    try:
        ask(stream.entry.load(), Extract.empty(stream.settings), query.at(clock.now()), SearchExecutor(1))
    except UsageError as error:
        return error
    return None


def _store_warnings(config: Config) -> Iterator[str]:
    if not (path := config.state / FILE_NAME).exists():
        return
    with closing(open_for_reading(path, check_pages=False)) as database, refusing_damage(path):
        database.execute("BEGIN")  # a running daemon moves events between batches
        for found in filter(lambda found: found.events, stored_streams(database)):
            stream, stored = config.streams.get(found.name), EventLog(database, found.name)
            if not stream:
                yield found.as_orphan()
            elif stream.entry.name != found.kind:
                yield f"the stream {found.name} is stored as {found.kind}, so the daemon will refuse to start"
            elif count := stored.count_between(
                stored.edge(stored.window_length()), stored.edge(stream.settings.window)
            ):
                yield f"{count:,} stored events of {found.name} will leave this window, and be deleted a day later"


def _absence(pattern: str) -> str:
    try:
        return "" if files_matching(pattern) else " (no such file yet)"
    except OSError as error:
        return f" ({error.strerror})"


def _show_message(config: Config, message: Message) -> int:
    decoders = {name: MessageDecoder(s.entry.load(), s.settings, s.topics) for name, s in config.streams.items()}
    results = {name: d.decode([message], clock.now()) for name, d in decoders.items() if d.matches(message.topic)}
    if not results:
        topics = ", ".join(topic for stream in config.streams.values() for topic in stream.topics) or "none"
        raise UsageError(f"no stream takes the topic {message.topic!r}; their topics are {topics}")
    for name, decoded in results.items():
        for event in config.streams[name].entry.load().unpack(decoded.events).to_pylist():
            shown = {"stream": name, **event, "time": iso(event.get("time"))}
            click.echo(json.dumps({field: value for field, value in shown.items() if value is not None}))
        for sample in decoded.samples:
            say(f"{name}: rejected as {sample.reason}: {sample.detail}")
        for reason in decoded.ignored:
            say(f"{name}: left out as {reason}")
    return 2 if any(decoded.rejected for decoded in results.values()) else 0
