"""`trodden demo`"""

import click

from trodden.daemon.cli.terminal import say
from trodden.daemon.logs import set_up_logging

_PORT = click.IntRange(0, 65535)


@click.command("demo")
@click.option("--http-port", type=_PORT, default=8080, show_default=True, help="Another is taken if it is busy.")
@click.option("--mqtt-port", type=_PORT, default=1883, show_default=True, help="Another is taken if it is busy.")
def command(http_port: int, mqtt_port: int) -> None:
    """Start a broker, a simulated town and the daemon, all on this machine only."""
    say("starting a broker, the daemon, and a town with two days of history")

    from trodden.daemon.compiling import on_first_compile
    from trodden.daemon.demo.show import run_demo

    set_up_logging("text", errors_only=True)
    on_first_compile(say)
    run_demo(http_port, mqtt_port)
