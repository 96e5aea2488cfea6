"""`trodden init`"""

from importlib.resources import files
from pathlib import Path

import click

from trodden.daemon.cli.flags import with_config


@click.command("init")
@with_config
def command(config: Path) -> None:
    """Write a commented config, by default ./config.toml."""
    try:
        with config.open("xb") as file:
            file.write(files("trodden.daemon").joinpath("example.toml").read_bytes())
    except FileExistsError:
        raise click.UsageError(f"{config} exists already, and is left as it is") from None
    click.echo(f"Wrote {config}. Name your broker and topics in it, then: trodden run {config}")
