"""`trodden backup FILE`"""

from pathlib import Path

import click

from trodden.connectors.store.database import FILE_NAME, back_up
from trodden.daemon.cli.flags import with_config
from trodden.daemon.config.reading import state_folder


@click.command("backup")
@click.argument("file", type=Path)
@with_config
def command(file: Path, config: Path) -> None:
    """Copy the store to a new file, also while the daemon runs."""
    back_up(state_folder(config), file)
    click.echo(f"Wrote {file}. To restore it, put it in an empty state folder as {FILE_NAME}.")
