"""Checked mode: every load and store is tested against the extent of its pointer.

An access that fails is sent to scratch memory instead, so the process lives, and the line of the
generator that emitted it is recorded for `take_violation`.
"""

from __future__ import annotations

import ctypes
import os
import sys
import zlib
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headrace.jit.function import Function

_SCRATCH_BYTES = 1 << 20
_JIT_FOLDER = os.path.dirname(__file__)
_CHECK = """
define internal ptr @check(ptr %at, i64 %size, ptr %base, i64 %length, i64 %site) noinline {
  %from = ptrtoint ptr %at to i64
  %start = ptrtoint ptr %base to i64
  %offset = sub i64 %from, %start
  %room = sub i64 %length, %offset
  %starts_inside = icmp ule i64 %offset, %length
  %ends_inside = icmp ule i64 %size, %room
  %not_null = icmp uge i64 %start, 4096
  %inside = and i1 %starts_inside, %ends_inside
  %valid = and i1 %inside, %not_null
  %empty = icmp eq i64 %size, 0
  %fine = or i1 %valid, %empty
  br i1 %fine, label %pass, label %fault
pass:
  ret ptr %at
fault:
  store volatile i64 %site, ptr @headrace.violation
  ret ptr getelementptr (i8, ptr @headrace.violation, i64 64)
}
"""

_sites: dict[int, str] = {}


@cache
def _violation() -> ctypes.Array[ctypes.c_int64]:
    """The site of the last violation, followed by the scratch memory."""
    return (ctypes.c_int64 * (_SCRATCH_BYTES // 8))()


def _current_site() -> int:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_JIT_FOLDER):
        frame = frame.f_back
    place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    # Derived from the place, so that a cached library means the same by it.
    site = zlib.crc32(place.encode()) + 1
    _sites[site] = place
    return site


def checked_address(fn: Function, address: str, size: int | str, base: str, length: str) -> str:
    fn.module.declare("check", _CHECK)
    fn.outside_data("headrace.violation", lambda: ctypes.addressof(_violation()))
    arguments = f"ptr {address}, i64 {size}, ptr {base}, i64 {length}, i64 {_current_site()}"
    return fn.assign(f"call ptr @check({arguments})")


def take_violation() -> str | None:
    """Where checked code last went out of bounds, if it has since the last call."""
    violation = _violation()
    site, violation[0] = violation[0], 0
    return _sites[site] if site else None
