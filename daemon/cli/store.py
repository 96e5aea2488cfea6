"""The commands that look after the store: `backup`, `forget`, `rename`, `drop` and `set-aside`."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import click

from trodden.connectors.store.alerts import drop_alerts, forget_alerts, move_alerts
from trodden.connectors.store.database import (
    FILE_NAME,
    InUse,
    back_up,
    locked,
    migrate,
    open_for_reading,
    open_for_writing,
    remove_stale_caches,
    transaction,
    truncate_wal,
)
from trodden.connectors.store.event_log import EventLog, stored_stream, stored_streams
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.errors import UsageError
from trodden.core.times import iso
from trodden.daemon.cli.client import ask
from trodden.daemon.cli.common import with_config
from trodden.daemon.config.load import load_config, state_folder
from trodden.daemon.ingest.forgetting import Erased, Erasure, apply_tombstones
from trodden.daemon.runtime.control import find_daemon


@click.command("backup")
@click.argument("file", type=Path)
@with_config
def backup_command(file: Path, config: Path) -> None:
    """Copy the store to a new file, also while the daemon runs."""
    back_up(state_folder(config), file)
    click.echo(f"Wrote {file}. To restore it, put it in an empty state folder as {FILE_NAME}.")


@click.command("forget")
@click.argument("stream")
@click.argument("ids", metavar="ID... [CONFIG]", nargs=-1, required=True)
@click.option("--tag", default="", metavar="NAME", help="Look for the ids in this tag alone, even if they are numbers.")
@click.option("--config", type=Path, hidden=True)
def forget_command(stream: str, ids: tuple[str, ...], tag: str, config: Path | None) -> None:
    """Erase devices, users, sessions or instances from a stream, in memory and on disk, with or without the daemon.

    The events that have one of the ids in a tag go too, unless it is a bare number.
    """
    if not config and len(ids) > 1 and (ids[-1].endswith(".toml") or Path(ids[-1]).is_file()):
        ids, config = ids[:-1], Path(ids[-1])
    state = state_folder(config or Path("config.toml"))
    forgotten, later = Forgotten.of(ids, tag), ""
    try:
        with _writing(state) as database:
            erasure = Erasure(database, stream, forgotten)
            erasure.begin()
            list(erasure.steps())
            forget_alerts(state, stream, forgotten)
        erased, later = erasure.erased, " Reports are replaced when the daemon next starts."
    except InUse:
        url, token = find_daemon(state)
        path = f"/control/forget/{quote(stream, safe='')}?tag={quote(tag, safe='')}"
        erased = Erased(**json.loads(ask(url, path, token, json.dumps(ids).encode())))
    that_id, it_has = ("that id", "it has") if len(ids) == 1 else ("those ids", "they have")
    done = (
        f"Erased {erased.events:,} stored events, counting repeats."
        if erased.events
        else "Nothing was erased."
        if erased.left_in_tags
        else f"No stored event has {that_id}."
    )
    click.echo(f"{done} Any that {it_has} from before now are refused if they come.{later}")
    for name, events in erased.by_tag.items():
        click.echo(f"{events:,} of them had {that_id} in the tag {name}.")
    for name, events in erased.left_in_tags.items():
        click.echo(
            f"The tag {name} still has {events:,} with {that_id}. A number there may mean something else; "
            f"if it does not, run this again with --tag {name}."
        )
    if erased.messages:
        click.echo(f"Erased {erased.messages:,} of the messages that were set aside.")
    for name, events in erased.elsewhere.items():
        click.echo(f"The stream {name} still has {events:,} with {that_id}; run `trodden forget {name} ...` too.")


@click.command("rename")
@click.argument("old")
@click.argument("new")
@with_config
def rename_command(old: str, new: str, config: Path) -> None:
    """Give a stored stream the name that it now has in the config, with the daemon stopped.

    If the daemon has run under the new name already, the two streams become one.
    """
    loaded = load_config(config)
    if new not in loaded.streams or old in loaded.streams:
        raise UsageError(f"first rename [streams.{old}] to [streams.{new}] in {config}")
    with _changing(loaded.state) as database:
        found, kind = stored_stream(database, old), loaded.streams[new].entry.name
        if found.kind != kind:
            raise UsageError(f"the stream {old} is stored as {found.kind}, and {new} is of {kind}")
        if all(stream.name != new for stream in stored_streams(database)):
            EventLog(database, old).rename(new)
        else:
            (target := EventLog(database, new)).register(kind)
            target.absorb(EventLog(database, old))
            apply_tombstones(target)
        move_alerts(loaded.state, old, new)
    click.echo(f"Moved {found.events:,} stored events from {old} to {new}.")


@click.command("drop")
@click.argument("stream")
@click.option("--yes", is_flag=True, help="Delete. Without it, only say what would be deleted.")
@with_config
def drop_command(stream: str, yes: bool, config: Path) -> None:
    """Delete for good a stored stream that is no longer in the config, with the daemon stopped."""
    loaded = load_config(config)
    if stream in loaded.streams:
        raise UsageError(f"the stream {stream} is still in {config}; take it out first")
    with _changing(loaded.state) as database:
        found = stored_stream(database, stream)
        if not yes:
            raise UsageError(f"this would delete the {found.events:,} stored events of {stream} for good; add --yes")
        EventLog(database, stream).drop()
        drop_alerts(loaded.state, stream)
    click.echo(f"Deleted {stream}, with {found.events:,} stored events.")


@click.command("set-aside")
@click.option("--clear", is_flag=True, help="Also delete them, so that they can be sent again. Stop the daemon first.")
@with_config
def set_aside_command(clear: bool, config: Path) -> None:
    """Print the messages that were set aside because the daemon kept dying on them, as JSON, one a line."""
    state = state_folder(config)
    with _changing(state) if clear else closing(open_for_reading(state / FILE_NAME, check_pages=False)) as database:
        for stream in stored_streams(database):
            stored = EventLog(database, stream.name)
            for message in stored.set_aside():
                shown = {"time": iso(message.time), "topic": message.topic}
                payload = message.payload.decode(errors="surrogateescape")
                click.echo(json.dumps({"stream": stream.name, **shown, "payload": payload}))
                if clear:
                    stored.drop_set_aside(message)
        if clear:
            from trodden.daemon.ingest import crash_guard  # loads Numba, which the other commands do without

            (state / crash_guard.FILE_NAME).unlink(missing_ok=True)


@contextmanager
def _writing(state: Path) -> Iterator[sqlite3.Connection]:
    """Open the store while no daemon has it. Afterward nothing that was deleted is left in the state folder."""
    if not (state / FILE_NAME).exists():
        raise UsageError(f"there is no store in {state}")
    try:
        with locked(state), closing(open_for_writing(state)) as database:
            yield database
            remove_stale_caches(database, state)
            truncate_wal(database)
    except sqlite3.Error as error:
        raise click.ClickException(f"cannot write to the store: {error}") from None


@contextmanager
def _changing(state: Path) -> Iterator[sqlite3.Connection]:
    """Make one transaction, which a running daemon cannot make for us."""
    try:
        with _writing(state) as database, transaction(database):
            migrate(database)
            yield database
    except InUse as error:
        raise UsageError(f"{error}; stop it first") from None
