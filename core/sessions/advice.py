"""Why an answer is empty, and what would give some patterns."""

import numpy as np

from trodden.core.sessions.database import Database
from trodden.core.sessions.question import Question


def none_frequent(database: Database, least: int, question: Question) -> str:
    if not len(database):
        return "There are no sessions in this time range." if question.query.filters_time else "There are no sessions."
    by_occurrence = question.matching.by_occurrence
    supports = np.bincount(database.items) if by_occurrence else database.supports(int(database.items.max()) + 1)
    return f"No item has a support of {least:,}; the commonest has {supports.max():,}, so lower min_support."


def none_wanted(least: int, question: Question) -> str:
    query = question.query
    given = ["min_length"] * (query.min_length > 1) + ["min_confidence"] * bool(question.min_confidence)
    given += [name for name in ("max_support", "starts_with", "ends_with", "contains") if getattr(query, name)]
    return f"No pattern with a support of {least:,} or more meets {' and '.join(given)}; loosen that or min_support."
