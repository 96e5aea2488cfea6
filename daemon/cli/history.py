"""`trodden import` and `trodden export`."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import pyarrow as pa

from trodden.connectors.decoded import NO_EVENTS, InputSummary, doubt_of_zone
from trodden.connectors.files import read_inputs
from trodden.connectors.limits import MAX_MESSAGE_BYTES
from trodden.connectors.sinks import replace_file
from trodden.connectors.store.blocks import plain
from trodden.connectors.store.database import FILE_NAME, InUse, open_for_reading, refusing_damage
from trodden.connectors.store.event_log import stored_stream
from trodden.connectors.store.reader import stores_among
from trodden.core.errors import UsageError, suggest
from trodden.core.kinds import KINDS
from trodden.core.options.common import DecodingSettings
from trodden.daemon.cli.client import ask
from trodden.daemon.cli.common import OptionsCommand, flags_for, given, progress_bar, say, with_config
from trodden.daemon.config.load import load_streams, state_folder
from trodden.daemon.ingest.importing import OfflineImport, Receipt, in_blocks
from trodden.daemon.output.export import Export
from trodden.daemon.runtime.compiling import on_first_compile
from trodden.daemon.runtime.control import find_daemon


def _import(stream: str, files: tuple[str, ...], config: Path | None, from_stream: str | None, **flags: Any) -> None:
    if not config and len(files) > 1 and files[-1].endswith(".toml"):
        files, config = files[:-1], Path(files[-1])
    loaded = load_streams(config or Path("config.toml"))
    if stream not in loaded.streams:
        raise UsageError(f"the config has no stream {stream!r:.80}; {suggest(stream, loaded.streams)}")
    target, asked = loaded.streams[stream], DecodingSettings.parse(given(flags))
    kind, settings = target.entry.load(), replace(target.settings, **{n: getattr(asked, n) for n in given(flags)})
    stores, others = stores_among(files, from_stream)
    account, refused, in_future = InputSummary(), Counter[str](), 0
    on_first_compile(say)
    with ExitStack() as stack:
        advance = stack.enter_context(progress_bar("Importing"))
        batches = chain(*(store.read(kind, settings) for store in stores), read_inputs(others, kind, settings, advance))
        take: Callable[[pa.Table], Receipt]
        try:
            take = stack.enter_context(OfflineImport.opened(loaded.state, stream, target)).take
        except InUse as error:
            try:
                url, token = find_daemon(loaded.state)
            except FileNotFoundError:  # it is another command, and no daemon
                raise error from None
            take = partial(_send, url, f"/control/import/{quote(stream, safe='')}?kind={kind.name}", token)

        def events() -> Iterator[pa.Table]:
            query = target.query({})
            for decoded in batches:
                if doubt := doubt_of_zone(decoded, query):
                    raise UsageError(doubt)  # since events that are stored at a wrong time cannot be moved
                account.add(decoded)
                yield decoded.events

        try:
            earlier_repeats = take(NO_EVENTS).repeated
            for block in in_blocks(events()):
                receipt = take(block)
                refused.update(receipt.rejected)
                in_future += receipt.in_future
            repeated = take(NO_EVENTS).repeated - earlier_repeats
        except sqlite3.Error as error:
            raise click.ClickException(f"cannot write to the store: {error}; {_RUN_AGAIN}") from None
        except click.ClickException as error:
            raise click.ClickException(f"{error.message}; {_RUN_AGAIN}") from None
    account.accepted -= refused.total()
    account.rejected += refused
    account.require_events()
    for line in account.lines() if account.rejected or account.ignored or account.notes else ():
        say(line)
    repeated = min(repeated, account.accepted)  # the daemon counts those of its live input too
    held = f" Held until due, being ahead of the clock: {in_future:,}." if in_future else ""
    stored, rejected = account.accepted - repeated, account.rejected.total()
    click.echo(f"Imported into {stream}: {stored:,} stored, {repeated:,} repeated, {rejected:,} rejected.{held}")


_RUN_AGAIN = "what was stored stays, and importing it again counts nothing twice"


def _send(url: str, path: str, token: str, events: pa.Table) -> Receipt:
    body = bytes(plain(events)) if events.num_rows else b""
    if len(body) <= MAX_MESSAGE_BYTES or events.num_rows == 1:
        return Receipt(*json.loads(ask(url, path, token, body)))
    half = events.num_rows // 2
    first, second = (_send(url, path, token, part) for part in (events.slice(0, half), events.slice(half)))
    rejected = Counter(first.rejected) + Counter(second.rejected)
    return Receipt(rejected, first.in_future + second.in_future, second.repeated)


import_command = OptionsCommand(
    "import",
    callback=_import,
    help="Load history into a stream, from anything that `mine` reads, with or without the daemon running.",
    epilog="Files are read with the stream's own settings, of which each flag replaces one.",
    params=[
        click.Argument(["stream"]),
        click.Argument(["files"], nargs=-1, required=True, metavar="FILE... [CONFIG]"),
        click.Option(["--config"], type=Path, hidden=True),
        click.Option(["--from-stream"], metavar="NAME", help="Which stream of a state folder or backup to read."),
        *flags_for((o for o in DecodingSettings.declared().values() if o.name not in ("tags", "time")), defaults=False),
    ],
)


@click.command("export")
@click.argument("stream")
@click.argument("file", type=Path)
@with_config
def export_command(stream: str, file: Path, config: Path) -> None:
    """Write a stream's events to a .parquet or .csv file, also while the daemon runs."""
    if (suffix := file.suffix.lower()) not in (".parquet", ".csv"):
        raise UsageError(f"the name {file.name} must end in .parquet or .csv")
    path = state_folder(config) / FILE_NAME
    with closing(open_for_reading(path)) as database, refusing_damage(path):
        database.execute("BEGIN")  # a running daemon moves events between batches
        export = Export(database, stream, KINDS[stored_stream(database, stream).kind].load())
        replace_file(file, export.as_csv() if suffix == ".csv" else export.as_parquet(), durable=True)
    click.echo(f"Wrote {export.count:,} events to {file}.")
