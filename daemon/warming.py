"""Load a kind's kernels, or compile them, before the first real query needs them."""

from trodden.core.comparison.recounter import recounter_of
from trodden.core.crew import Crew
from trodden.core.kinds import KINDS
from trodden.core.prediction.options import SUBJECTS, NextQuery
from trodden.core.prediction.predict import predict
from trodden.core.window import Window
from trodden.daemon.resolve import resolve_query, resolve_settings, split_options


def warm_up(name: str, crew: Crew) -> None:
    entry = KINDS[name]
    kind = entry.load()
    events, options = kind.sample()
    given_settings, given_query = split_options(entry, options)
    settings = resolve_settings(entry, given_settings)
    window, watch = Window(kind, settings), kind.watch(resolve_query(entry, settings, given_query))
    for batch in (events.slice(1), events.slice(0, 1)):
        window.add(batch)
        watch.refresh(window.snapshot(), crew)
    snapshot, query = window.snapshot(), watch.query
    recounter_of(name).recount(snapshot, query, kind.search(snapshot, query, crew).patterns, crew)
    if name in SUBJECTS:
        predict(name, snapshot, NextQuery(after=("a",)), query, crew)
