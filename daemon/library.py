"""`trodden.mine`: fill a window from files or tables, and ask it. The command line calls this too."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from trodden.connectors.files import read_inputs
from trodden.core.crew import Crew
from trodden.core.errors import UsageError
from trodden.core.events import times_of
from trodden.core.kinds import kind_named
from trodden.core.window import Window
from trodden.daemon import clock
from trodden.daemon.account import Account
from trodden.daemon.answer import Answer
from trodden.daemon.resolve import resolve_query, resolve_settings, split_options

__all__ = ["Answer", "UsageError", "mine"]

_NO_LIMIT = 10**12


def mine(kind: str, data: object, /, **options: object) -> Answer:
    """Find the frequent patterns of one kind in files or a table.

    `data` is a path (a file, a folder or a glob), a pandas, Polars or Arrow table, or a list of these.
    `options` are the kind's settings and query options, as in `config.toml`. Wrong ones, and unusable input,
    raise `UsageError`.
    """
    return MiningJob(kind, options).run(list(data) if isinstance(data, list | tuple) else [data])


class MiningJob:
    """Made first, so that a wrong option is refused before any reading."""

    def __init__(self, kind: str, options: Mapping[str, object]) -> None:
        self.account = Account()
        self._entry = kind_named(kind)
        settings, self._given = split_options(self._entry, options)
        self._settings = resolve_settings(self._entry, {"max_events": _NO_LIMIT, **settings})
        self._query = resolve_query(self._entry, self._settings, self._given)
        self._crew = Crew()

    def run(self, inputs: Sequence[Any], progress: Callable[[int, int], None] | None = None) -> Answer:
        # Off the main thread, which stays free to take Ctrl-C.
        pool = ThreadPoolExecutor(1, "mine")
        try:
            return pool.submit(self._answer, inputs, progress).result()
        finally:
            self._crew.stop()
            pool.shutdown(wait=False)

    def _answer(self, inputs: Sequence[Any], progress: Callable[[int, int], None] | None) -> Answer:
        entry, settings, kind = self._entry, self._settings, self._entry.load()
        window, due = Window(kind, settings), clock.latest_due(settings)
        defaults: dict[str, object] = {}
        for decoded in read_inputs(inputs, kind, settings, progress):
            self._crew.check()
            early = times_of(decoded.events) > due
            window.add(decoded.events.filter(~early) if early.any() else decoded.events)
            self.account.add(decoded, int(early.sum()))
            defaults |= {name: value for name, value in decoded.defaults.items() if name in entry.query.declared()}
        self.account.require_events()
        snapshot = window.snapshot()
        if snapshot.events > settings.max_events:
            raise UsageError(f"the input has more than max_events ({settings.max_events:,}) events with no time")
        query = (resolve_query(entry, settings, defaults, self._given) if defaults else self._query).at(clock.now())
        answer = Answer.of(entry.name, query, snapshot, kind.ask(snapshot, query, self._crew))
        return replace(answer, rejected=dict(self.account.rejected))
