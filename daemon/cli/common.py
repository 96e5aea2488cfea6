"""What the subcommands share: declared options as flags, and output to the terminal."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trodden.core.errors import UsageError

if TYPE_CHECKING:
    from trodden.core.options.base import Option
    from trodden.core.options.common import Settings

_PATIENCE_SECONDS = 0.5
_USUAL_URL = "http://127.0.0.1:8080"


def with_config(command: Callable[..., object]) -> Callable[..., object]:
    """Give the command `config`, from a last argument or from --config."""

    @click.argument("config", type=Path, required=False)
    @click.option("--config", "flag", type=Path, default="config.toml", hidden=True)
    @wraps(command)
    def either(config: Path | None, flag: Path, **others: object) -> object:
        return command(config=config or flag, **others)

    return either


def url_flag() -> click.Option:
    shown = f"that of the daemon of ./config.toml, or else {_USUAL_URL}"
    return click.Option(["--url"], default=_own_daemon, envvar="TRODDEN_URL", show_default=shown, show_envvar=True)


def _own_daemon() -> str:
    with suppress(UsageError, OSError, ValueError):
        if (config := Path("config.toml")).exists():
            from trodden.daemon.config.load import service_address, state_folder
            from trodden.daemon.runtime.control import find_daemon, local_url

            with suppress(OSError):
                return find_daemon(state_folder(config))[0]
            return local_url(*service_address(config).listen)
    return _USUAL_URL


def output_flags(formats: Iterable[str]) -> list[click.Option]:
    return [
        click.Option(["--format"], metavar="|".join(formats), help="[default: table]"),
        click.Option(["--output", "-o"], type=Path, metavar="FILE", help="Write here, in the format of its suffix."),
    ]


def flags_for(options: Iterable[Option], *, defaults: bool = True, hidden: bool = False) -> list[click.Parameter]:
    return [_flag(option, defaults, hidden) for option in options]


def _flag(option: Option, with_default: bool, hidden: bool) -> click.Option:
    name = option.name.replace("_", "-")
    shows_default = with_default and option.default not in (None, (), "false") and option.name != "top"
    help = f"{option.help} [default: {option.default}]" if shows_default else option.help
    if option.value.form == "flag":
        return _Switch([f"--{name}"], is_flag=False, default=None, metavar="", help=help, hidden=hidden)
    names = ["--field", "--fields", "fields"] if name == "fields" else [f"--{name}"]
    repeated = option.value.form == "repeated"
    return click.Option(names, metavar=option.value.label, multiple=repeated, help=help, hidden=hidden)


class _Switch(click.Option):
    """Takes `--name`, meaning true, or `--name=false`."""


class OptionsCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Left to Click, a bare switch would swallow the file name after it.
        switches = {param.opts[0] for param in self.params if isinstance(param, _Switch)}
        spelled_out = [
            f"{arg}=true" if arg.replace("_", "-") in switches and after not in ("true", "false") else arg
            for arg, after in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, spelled_out)


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flags that the user gave."""
    return {name: value for name, value in values.items() if value not in (None, ())}


def say(text: str) -> None:
    """Print one line on standard error."""
    from trodden.daemon.output.table import printable  # here, so that --help need not load Rich

    print(f"trodden: {printable(text)}", file=sys.stderr, flush=True)


def table_width() -> int | None:
    """Return the terminal's width, or None in a pipe, where a row stays on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def show(parts: Iterable[bytes | memoryview]) -> None:
    sys.stdout.buffer.writelines(parts)
    sys.stdout.buffer.flush()


def prepare_maps(all_settings: Iterable[Settings]) -> None:
    from trodden.daemon.config.options import prepare_map

    for settings in all_settings:
        with progress_bar("Preparing the map, once") as advance:
            prepare_map(settings, advance)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `advance(done, total)`. The bar appears only on a terminal, and only if the job is long."""
    started = time.monotonic()
    draw: Callable[[int, int], None] | None = None

    def advance(done: int, total: int) -> None:
        nonlocal draw
        if not draw and sys.stderr.isatty() and time.monotonic() - started > _PATIENCE_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            task = bar.add_task(label)
            draw = lambda done, total: bar.update(task, completed=done, total=total or None)  # noqa: E731
        if draw:
            draw(done, total)

    with ExitStack() as stack:
        yield advance
