import json
import os
import pickle
import subprocess
import sys
import weakref
from typing import NamedTuple

import numpy as np
import pytest

from trodden.core.jit import helper, kernel

CALLER = """
import json, sys
import numpy as np
from callee import step
from trodden.core.jit import kernel

@kernel
def steps(count):
    return np.full(count, step())

values, has_compiled = steps(2).tolist(), "numba" in sys.modules
if sys.argv[1:]:
    import numba
    assert numba.njit(lambda count: np.full(count, step()))(2).tolist() == values
print(json.dumps([values, has_compiled]))
"""


def test_a_kernel_is_loaded_without_numba_until_a_callee_changes_or_its_file_is_cut(tmp_path):
    def run(step, *beside_numba):
        callee = f"from trodden.core.jit import helper\n@helper\ndef step():\n    return {step}"
        (tmp_path / "callee.py").write_text(callee)
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "caller.py", *beside_numba]
        return json.loads(subprocess.check_output(command, env=env))

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1, "beside"), run(2, "beside")] == [[[1, 1], True], [[1, 1], False], [[2, 2], True]]
    for path in (tmp_path / "cache").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert run(2) == [[2, 2], True]


USER_OF_CONSTANTS = """
import numpy as np
from constants import STEPS, TABLE, Span
from trodden.core.jit import kernel

@kernel
def read():
    return STEPS[1], TABLE[0], Span(1, 2).start

print(*read())
"""


def test_a_kernel_is_compiled_again_when_a_constant_of_a_module_without_kernels_changes(tmp_path):
    def run(step, entry, fields):
        (tmp_path / "constants.py").write_text(
            f"import collections, numpy\nSTEPS, TABLE = (0, {step}), numpy.array([{entry}])\n"
            f"Span = collections.namedtuple('Span', '{fields}')"
        )
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "user.py"], env=env, text=True).strip()

    (tmp_path / "user.py").write_text(USER_OF_CONSTANTS)
    runs = [run(3, 5, "start end"), run(4, 5, "start end"), run(4, 6, "start end"), run(4, 6, "end start")]
    assert runs == ["3 5 1", "4 5 1", "4 6 1", "4 6 2"]


class Pair(NamedTuple):
    values: np.ndarray
    by: float


@helper
def _times(value, by):
    return value * by


@kernel
def _scaled(pair):
    if not pair.values.size:
        raise ValueError("no values")
    return Pair(pair.values, _times(pair.values[0, 1], pair.by))


def test_each_type_of_argument_gets_its_own_code():
    square = np.arange(16).reshape(4, 4)
    for values in square, square.T, square[::2, ::2], square.astype(np.float32) / 2:
        result = _scaled(Pair(values, 3))
        assert (result.by, type(result), result.values.tolist()) == (values[0, 1] * 3, Pair, values.tolist())
    assert _scaled(pair=Pair(square, 0.5)).by == 0.5
    with pytest.raises(ValueError, match="no values"):
        _scaled(Pair(square[:0], 3))
    assert pickle.loads(pickle.dumps(_scaled)) is _scaled


@kernel
def _same(value):
    return value


def test_code_for_one_type_is_never_run_on_another():
    square = np.arange(16).reshape(4, 4)
    fixed = square.copy()
    fixed.flags.writeable = False
    arrays = [square, square.T, square[:, ::2], square[0], square.astype(np.int32), square / 2, fixed]
    others = [1, 1.5, True, None, np.int8(-3), np.uint64(2**63), (1, 2), (1, 2, 3), (1, 2.5), Pair(1, 2), ((1,), 2)]
    for _ in range(2):  # the second time, each meets the code of all before it
        for array in arrays:
            result = _same(array[...])
            assert (result.dtype, result.tolist()) == (array.dtype, array.tolist())
            assert result.flags.writeable == array.flags.writeable
        assert [repr(_same(value)) for value in others] == [repr(getattr(v, "item", lambda v=v: v)()) for v in others]
    with pytest.raises(OverflowError):
        _same(2**63)
    with pytest.raises(TypeError, match="a kernel takes"):
        _same([1])
    with pytest.raises(Exception, match=">i8"):
        _same(square.astype(">i8"))


@kernel
def _tail(values, start):
    if start < 0:
        raise ValueError("no such start")
    return values[start:]


def test_a_kernel_holds_an_array_only_while_its_result_does():
    values = np.arange(5)
    tail, before = _tail(values, 3), weakref.ref(values)
    for start, error in (-1, ValueError), (2**63, OverflowError):
        with pytest.raises(error):
            _tail(values, start)
    del values
    assert before() is not None and tail.tolist() == [3, 4]
    del tail
    assert before() is None
