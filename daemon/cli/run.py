"""`trodden run`"""

from functools import partial
from pathlib import Path

import click

from trodden.daemon.cli.flags import with_config


@click.command("run")
@with_config
def command(config: Path) -> None:
    """Run the daemon, by default with ./config.toml. SIGTERM stops it, and SIGHUP reloads its reports."""
    from trodden.daemon.config.reading import load_config
    from trodden.daemon.logs import set_up_logging

    loaded = load_config(config)
    set_up_logging(loaded.service.log_format)

    from trodden.daemon.running import run_daemon

    run_daemon(loaded, partial(load_config, config))
