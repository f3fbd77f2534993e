"""The checked mode and the two tiers."""

import ctypes

from modes import SWAPPING, open_session

from headrace.jit import Array, Function, Int, Module, Ptr, compile_listing, take_violation

SERIES = "GENERATE_SERIES(1, 3000000)"


def test_the_tiers_can_take_turns_within_a_query():
    con, _ = open_session(2, SWAPPING)
    query = f"""SELECT value % 3, COUNT(*), MAX(CONCAT('value number ', value))
                FROM {SERIES} GROUP BY value % 3"""
    assert sorted(con.execute(query).fetchall()) == [
        (remainder, 1_000_000, f"value number {largest}")
        for remainder, largest in enumerate((999_999, 999_997, 999_998))
    ]


def test_checked_code_reports_an_access_out_of_bounds_instead_of_making_it():
    module = Module(checked=True)
    fn = Function(module, "store", [Ptr, Int], None)
    Array(fn.arguments[0], 2)[fn.arguments[1]] = 7
    (code,) = compile_listing(module.finish(), optimize=False)
    store = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(code.address)
    words = (ctypes.c_int64 * 3)()
    store(words, 1)
    assert take_violation() is None
    store(words, 2)
    assert take_violation().startswith("test_runtime.py:")
    assert list(words) == [0, 7, 0]
