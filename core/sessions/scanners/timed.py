"""Time limits. The first match is not always the one that extends, so a session may have many rows.

A row is a match of the pattern's last element: the token at which its run of elements starts, its latest token, the
token before which the run must end, the one before which the pattern must end, and the session. Of the matches whose
runs start together, only the one with the latest earlier elements is kept: it leaves the most room under every limit.
"""

from trodden.core.jit import StopFlag, helper, stopped
from trodden.core.sessions.corpus import (
    OPENS,
    PAST_MAX_GAP,
    PAST_MIN_GAP,
    PAST_SPAN,
    PAST_WINDOW,
    SAME_ITEM,
    Corpus,
    opening_step,
)
from trodden.core.sessions.scanners.board import DELIVERED, Board, Projection, weight

TIMED_ROW = 5


@helper
def scan_timed(corpus: Corpus, board: Board, rows: Projection, delivering: bool, stop: StopFlag) -> tuple[int, int]:
    arena, tokens, reach, ranks = board.arena, corpus.tokens, corpus.reach, corpus.ranks
    tallies, stamps, cursors = board.tallies, board.stamps, board.cursors
    touched = scanned = 0
    for row in range(rows.first, rows.end, TIMED_ROW):
        start, latest, limit, deadline, session = (
            arena[row],
            arena[row + 1],
            arena[row + 2],
            arena[row + 3],
            arena[row + 4],
        )
        stamp = -session - 1 if delivering else session + 1
        joins = rows.step >= 0
        following, last_start, horizon = start, deadline, deadline
        if joins:
            following = latest + reach[latest, PAST_MIN_GAP]
            last_start = horizon = min(start + reach[start, PAST_MAX_GAP], deadline)
            if row + TIMED_ROW < rows.end:  # the next match serves the runs that can follow it
                rival = arena[row + TIMED_ROW + 1]
                last_start = min(horizon, rival + reach[rival, PAST_MIN_GAP])
        # First the items that can join this run, and then each run that can follow it.
        while (joins or following < last_start) and not stopped(stop):
            if not joins:
                start = latest = following
                following += 1
                if not tokens[start] & OPENS:
                    continue
                if rows.step < 0:
                    deadline = horizon = start + reach[start, PAST_SPAN]
                limit = min(horizon, start + reach[start, PAST_WINDOW])
            scanned += limit - start
            for at in range(start if corpus.has_window else latest + joins, limit):
                step = opening_step(tokens[at]) + joins
                if corpus.has_window and (
                    at - reach[at, SAME_ITEM] >= start or (joins and ranks[step >> 1] <= ranks[rows.step >> 1])
                ):
                    continue
                is_first = stamps[step] != stamp
                if not is_first and corpus.first_match_suffices and limit - start == 1:
                    continue
                stamps[step] = stamp
                if not delivering:
                    board.touched[touched] = step
                    touched += tallies[step] == 0
                    tallies[step] += 1 + is_first * weight(session, corpus.leaving)
                elif board.roles[step] & DELIVERED:
                    cursor = cursors[step]
                    arena[cursor], arena[cursor + 1], arena[cursor + 2] = start, max(at, latest), limit
                    arena[cursor + 3], arena[cursor + 4] = deadline, session
                    cursors[step] = cursor + TIMED_ROW
            joins = False
    return touched, scanned
