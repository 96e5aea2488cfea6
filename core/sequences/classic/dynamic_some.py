"""DynamicSome (Agrawal and Srikant, 1995): leap `step` lengths at a time, with candidates made inside each session."""

from typing import NamedTuple, cast

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import StopFlag, kernel, stopped
from trodden.core.runs import starts_of
from trodden.core.sequences.classic.counting import Holders, holders
from trodden.core.sequences.classic.ladder import Ladder
from trodden.core.sequences.classic.matching import take_note, untimed
from trodden.core.sequences.classic.options import ClassicQuery
from trodden.core.sequences.classic.run import Level, Run
from trodden.core.sessions.containment import Notes, match_elements
from trodden.core.sessions.corpus import Corpus
from trodden.core.sessions.trie import Nodes


def search(run: Run) -> Nodes:
    ladder, length, step = Ladder(run), 1, cast(ClassicQuery, run.question.query).step or 2
    while length < step and ladder.has_any(length):
        length += 1
        ladder.generate("initial", length)
        ladder.count("initial", length)
    if ladder.has_any(length):
        tails = Tails.of(ladder, ladder.counted[step])
        while ladder.has_any(length) and length + step <= run.shape.max_length:
            ladder.settle(generate_on_the_fly(ladder, ladder.counted[length], tails, run.least))
            length += step
        for skipped in range(step + 1, length + step * ladder.has_any(length)):
            if skipped not in ladder.counted:
                ladder.generate("intermediate", skipped)
    ladder.go_backward()
    return ladder.trie()


class Tails(NamedTuple):
    """The sequences of `step` litemsets, listed by the sessions that hold them."""

    steps: Codes
    session_starts: Ints
    rows: Codes
    latest_starts: Codes

    @staticmethod
    def of(ladder: Ladder, level: Level) -> "Tails":
        held, _, latest_starts = _matches(ladder, level)
        order = np.argsort(held.sessions, kind="stable")
        session_starts = starts_of(np.bincount(held.sessions, minlength=len(ladder.database)))
        return Tails(level.steps, session_starts, held.patterns[order], latest_starts[order])


def generate_on_the_fly(ladder: Ladder, heads: Level, tails: Tails, least: int) -> Level:
    """Join a head to a tail in each session where the one can end before the other starts; keep those joined enough."""
    run, (held, earliest_ends, _) = ladder.run, _matches(ladder, heads)
    rows, supports, generated, kept = [], [], 0, 0
    for head, steps in enumerate(heads.steps):
        own = slice(*held.starts[head : head + 2])
        counts = _count_tails(held.sessions[own], earliest_ends[own], tails)
        frequent = np.flatnonzero(counts >= least)
        rows.append(np.hstack([np.tile(steps, (frequent.size, 1)), tails.steps[frequent]]))
        supports.append(counts[frequent])
        generated, kept = generated + int(np.count_nonzero(counts)), kept + frequent.size
        run.admit(kept)
    level = Level(np.concatenate(rows), np.concatenate(supports))
    run.note("forward", level.size, generated, 0, kept, 1)
    return level


def _matches(ladder: Ladder, level: Level) -> tuple[Holders, Codes, Codes]:
    """The sessions that hold each sequence, with where it ends at the earliest and starts at the latest."""
    run = ladder.run
    held = holders(run, ladder.database, level)
    corpus = untimed(ladder.database, ladder.litemsets.all.supports.size)
    ends, starts = _measure(corpus, level.steps, held, Notes.blank(0), run.crew.flag)
    run.crew.check()
    return held, ends, starts


@kernel
def _measure(corpus: Corpus, steps: Codes, held: Holders, notes: Notes, stop: StopFlag) -> tuple[Codes, Codes]:
    ends, starts = np.empty_like(held.sessions), np.empty_like(held.sessions)
    for row in range(len(steps)):
        if stopped(stop):
            break
        length = take_note(notes, steps[row])
        for at in range(held.starts[row], held.starts[row + 1]):
            session = held.sessions[at]
            match_elements(corpus.tokens, corpus.starts[session], corpus.starts[session + 1], notes, length, False)
            ends[at], starts[at] = notes.after[length], notes.before[0]
    return ends, starts


@kernel
def _count_tails(sessions: Codes, ends: Codes, tails: Tails) -> Ints:
    counts = np.zeros(len(tails.steps), np.int64)
    for at, session in enumerate(sessions):
        for tail in range(tails.session_starts[session], tails.session_starts[session + 1]):
            counts[tails.rows[tail]] += tails.latest_starts[tail] >= ends[at]
    return counts
