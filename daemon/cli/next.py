"""`trodden next STREAM`"""

import json
from collections.abc import Mapping
from typing import Any

import click

from trodden.core.kinds import KINDS
from trodden.core.prediction.options import options_for
from trodden.core.routes.show import duration
from trodden.daemon.cli.flags import OptionsCommand, flags_for, given, url_flag
from trodden.daemon.cli.query import ask_stream
from trodden.daemon.cli.terminal import show, table_width
from trodden.daemon.config.sections import READ_TOKEN_VARIABLE
from trodden.daemon.output.layout import printable, table_lines


def _next(stream: str, url: str, format: str, **flags: Any) -> None:
    text = ask_stream(url, stream, "next", given(flags))
    show([text if format == "json" else _table(json.loads(text)).encode()])


def _table(answer: Mapping[str, Any]) -> str:
    units = KINDS[answer["kind"]].units
    lines = list(table_lines([_row(step, units) for step in answer["next"]], table_width()))
    if answer["next"]:
        lines.append(printable(f"after {' > '.join(answer['after'])}, in {answer['support']:,} {units}"))
    return "\n".join([*lines, *map(printable, answer["notes"])]) + "\n"


def _row(step: Mapping[str, Any], units: str) -> dict[str, str]:
    seconds, centre = step["seconds"], step.get("centre")
    return {
        "next": step.get("place") or step["item"],
        "label": step.get("label") or "",
        "centre": f"{centre[1]:.4f},{centre[0]:.4f}" if centre else "",
        "probability": f"{step['probability']:.1%}",
        units: f"{step['support']:,}",
        "median": duration(seconds["median"]),
        "p10-p90": "" if seconds["p10"] is None else f"{duration(seconds['p10'])}-{duration(seconds['p90'])}",
    }


command = OptionsCommand(
    "next",
    callback=_next,
    help=f"Ask a running daemon what is likely to come next. A token is taken from ${READ_TOKEN_VARIABLE}.",
    params=[
        click.Argument(["stream"]),
        url_flag(),
        click.Option(["--format"], type=click.Choice(["table", "json"], case_sensitive=False), default="table"),
        *flags_for(options_for("routes").values(), defaults=False),
    ],
)
