"""The options that choose a classic algorithm, and what each algorithm cannot honour."""

from dataclasses import dataclass

from trodden.core.errors import UsageError
from trodden.core.options import Options, option
from trodden.core.values import FLAG, choice, whole

METHODS = ("apriori-all", "apriori-some", "dynamic-some", "gsp", "spade", "freespan", "prefixspan")
MAXIMAL_ONLY = ("apriori-some", "dynamic-some")
_WITH_TIME_LIMITS = ("auto", "gsp", "prefixspan")
_UNLIMITED = {"element_window": (None, 0), "min_gap": (None, 0), "max_gap": (None,), "max_span": (None,)}


@dataclass(frozen=True, kw_only=True)
class ClassicQuery(Options):
    """A base of the query for sequences, whose other options it checks."""

    algorithm: str = option(choice("auto", *METHODS), "auto", "A classic method to run in place of the default engine.")
    step: int | None = option(
        whole(1, 100), None, "dynamic-some counts the multiples of this length first; 2 if unset."
    )
    explain: bool = option(FLAG, False, "Add a record of what each pass of a classic algorithm did.")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = vars(self)
        if self.step and self.algorithm != "dynamic-some":
            raise UsageError(f"algorithm {self.algorithm} has no step; dynamic-some has")
        if self.explain and self.algorithm == "auto":
            raise UsageError("explain records the passes of a classic algorithm; choose one, such as gsp")
        if self.algorithm not in _WITH_TIME_LIMITS:
            for name, unlimited in _UNLIMITED.items():
                if given[name] not in unlimited:
                    raise UsageError(f"algorithm {self.algorithm} cannot honour {name}; gsp can")
        if self.algorithm in MAXIMAL_ONLY:
            if given["min_confidence"]:
                raise UsageError(f"algorithm {self.algorithm} cannot honour min_confidence; apriori-all can")
            if given["select"] != "maximal":
                raise UsageError(
                    f"algorithm {self.algorithm} finds only maximal patterns; "
                    f"set select to maximal, or use apriori-all, which can select {given['select']}"
                )
