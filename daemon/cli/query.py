"""`trodden query STREAM`"""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click

from trodden.connectors.sinks import replace_file
from trodden.core.kinds import KINDS
from trodden.daemon.cli.asking import ask
from trodden.daemon.cli.flags import OptionsCommand, flags_for, given, output_flags, url_flag
from trodden.daemon.cli.terminal import show, table_width
from trodden.daemon.config.sections import READ_TOKEN_VARIABLE
from trodden.daemon.output import MEDIA_TYPES, TABLE_TOP, suffix_format
from trodden.daemon.output.table_text import answer_table


def ask_stream(url: str, stream: str, resource: str, options: dict[str, Any]) -> bytes:
    path = f"/v1/streams/{quote(stream, safe='')}/{resource}?{urlencode(options, doseq=True)}"
    return ask(url, path, os.environ.get(READ_TOKEN_VARIABLE))


def _query(stream: str, url: str, report: str | None, format: str | None, output: Path | None, **flags: Any) -> None:
    format = format or (suffix_format(output) if output else "table")
    is_table = format == "table"
    options = ({"top": TABLE_TOP} if is_table and not (report or output) else {}) | given(flags)
    resource = f"reports/{quote(report, safe='')}" if report else "patterns"
    text = ask_stream(url, stream, resource, options | {"format": "json" if is_table else format})
    if is_table:
        text = answer_table(json.loads(text), None if output else table_width()).encode()
    if output:
        replace_file(output, [text])
    else:
        show([text])


# Which kind the stream is, only the daemon knows; it also says why a setting cannot be part of a query.
_QUERY_OPTIONS = {name: option for entry in reversed(KINDS.values()) for name, option in entry.query.declared().items()}
_SETTINGS = {name: option for entry in KINDS.values() for name, option in entry.settings.declared().items()}

command = OptionsCommand(
    "query",
    callback=_query,
    help=f"Ask a running daemon for a stream's patterns. A token is taken from ${READ_TOKEN_VARIABLE}.",
    epilog="`trodden mine KIND --help` shows which options fit which kind.",
    params=[
        click.Argument(["stream"]),
        url_flag(),
        click.Option(["--report"], metavar="NAME", help="Show this report's latest emission instead."),
        *output_flags(MEDIA_TYPES),
        *flags_for(_QUERY_OPTIONS.values(), defaults=False),
        *flags_for((option for name, option in _SETTINGS.items() if name not in _QUERY_OPTIONS), hidden=True),
    ],
)
