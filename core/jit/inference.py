"""Two shortcuts in Numba's type inference, which tries every constraint in every round and every overload at every use.

Invariant: a step is skipped only if it was done before on the very same types, so the result is Numba's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import typeinfer
from numba.core.errors import ForceLiteralArg, TypingError
from numba.core.targetconfig import ConfigStack
from numba.core.types.functions import BaseFunction

_search_overloads = BaseFunction.get_call_type
_resolved: dict[object, Any] = {}


@contextmanager
def without_repeats() -> Iterator[None]:
    """Put the shortcuts into Numba for a while. The caller holds Numba's compiler lock."""
    network: Any = typeinfer.ConstraintNetwork
    function: Any = BaseFunction
    usual = network.propagate, function.get_call_type
    network.propagate, function.get_call_type = _propagate, _get_call_type
    try:
        yield
    finally:
        network.propagate, function.get_call_type = usual


class _Watched(typeinfer.TypeVarMap):  # type: ignore[misc]
    """Type variables that note which of them are read, and the type that each had then."""

    read: dict[Any, Any]

    def __getitem__(self, name: str) -> Any:
        variable = super().__getitem__(name)
        self.read.setdefault(name, (variable, variable.type))
        return variable


def _propagate(network: Any, inference: Any) -> list[Exception]:
    """Do one round as Numba does, but skip each constraint whose variables are as it left them."""
    errors: list[Exception] = []
    variables = inference.typevars
    variables.__class__ = _Watched
    for constraint in network.constraints:
        before = getattr(constraint, "read", None)
        if before is not None and all(variable.type is kind for variable, kind in before):
            continue
        read: dict[Any, Any] = {}
        constraint.read, variables.read = None, read
        try:
            constraint(inference)
        except ForceLiteralArg as error:
            errors.append(error)
        except TypingError as error:
            errors.append(TypingError(str(error), loc=constraint.loc, highlighting=False))
        else:
            # That the constraint has given its own target a first type is no reason to try it again.
            target = getattr(constraint, "dst", None) or getattr(constraint, "target", None)
            if isinstance(target, str) and target in read and read[target][1] is None:
                read[target] = read[target][0], read[target][0].type
            constraint.read = list(read.values())
    variables.__class__ = typeinfer.TypeVarMap
    return errors


def _get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """Search the overloads of a function or operator once for each list of types."""
    if keywords:
        return _search_overloads(function, context, arguments, keywords)
    # Equal types are one object, which the entry keeps alive. An overload inherits its caller's flags.
    call = id(function), ConfigStack.top_or_none().nrt, *map(id, arguments)
    if call not in _resolved:
        signature = _search_overloads(function, context, arguments, keywords)
        _resolved[call] = signature, function.get_impl_key(signature), function, tuple(arguments)
    signature, implementation = _resolved[call][:2]
    function._impl_keys[signature.args] = implementation
    return signature
