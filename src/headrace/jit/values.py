"""Values in generated code. Each operator appends one instruction to the value's function."""

from __future__ import annotations

import struct
from functools import cache
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

from headrace.jit import checks

if TYPE_CHECKING:
    from headrace.jit.function import Function


class Value:
    """An SSA value: `ref` names it, and `type` is its LLVM type."""

    __slots__ = ("fn", "ref", "type")

    def __init__(self, fn: Function, ref: str, type: str) -> None:
        self.fn = fn
        self.ref = ref
        self.type = type

    def __bool__(self) -> bool:
        raise TypeError("a generated value is not known until the code runs: use fn.when")

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def named(self, ref: str) -> Self:
        """Another value of this type."""
        raise NotImplementedError

    def coerce(self, other: Value | float) -> Value:
        """`other` as a value of this type, if it is a Python number."""
        assert isinstance(other, Value) and other.type == self.type, f"{other} is no {self.type}"
        return other

    def _derive(self, instruction: str) -> Self:
        return self.named(self.fn.assign(instruction))

    def _binary(self, op: str, other: Value | float) -> Self:
        return self.named(self.fn.assign(f"{op} {self.type} {self.ref}, {self.coerce(other).ref}"))


V = TypeVar("V", bound=Value)


@cache
def _int_type(bits: int, lanes: int) -> str:
    return f"i{bits}" if lanes == 1 else f"<{lanes} x i{bits}>"


class Int(Value):
    """A two's complement integer, or a SIMD vector of them. Operators are signed, and wrap."""

    __slots__ = ("bits", "lanes")

    def __init__(self, fn: Function, ref: str, bits: int = 64, lanes: int = 1) -> None:
        # A query makes thousands of values, so this spares the call of the base class.
        self.fn, self.ref, self.type = fn, ref, _int_type(bits, lanes)
        self.bits, self.lanes = bits, lanes

    def named(self, ref: str) -> Self:
        return type(self)(self.fn, ref, self.bits, self.lanes)

    def coerce(self, other: Value | float) -> Value:
        if isinstance(other, int):
            return self.fn.int(other, self.bits, self.lanes)
        return super().coerce(other)

    def __add__(self, other: Int | int) -> Int:
        return self if isinstance(other, int) and other == 0 else self._binary("add", other)

    def __sub__(self, other: Int | int) -> Int:
        return self if isinstance(other, int) and other == 0 else self._binary("sub", other)

    def __rsub__(self, other: int) -> Int:
        return self.fn.int(other, self.bits, self.lanes) - self

    def __mul__(self, other: Int | int) -> Int:
        return self if isinstance(other, int) and other == 1 else self._binary("mul", other)

    def __neg__(self) -> Int:
        return 0 - self

    def __and__(self, other: Int | int) -> Int:
        return self._binary("and", other)

    def __or__(self, other: Int | int) -> Int:
        return self._binary("or", other)

    def __xor__(self, other: Int | int) -> Int:
        return self._binary("xor", other)

    def __invert__(self) -> Int:
        return self ^ -1

    def __lshift__(self, other: Int | int) -> Int:
        return self._binary("shl", other)

    def __rlshift__(self, other: int) -> Int:
        return self.fn.int(other, self.bits, self.lanes) << self

    def __rshift__(self, other: Int | int) -> Int:
        """A logical shift."""
        return self._binary("lshr", other)

    def shift_signed(self, other: Int | int) -> Int:
        return self._binary("ashr", other)

    def quotient(self, divisor: Int | int) -> Int:
        """Truncates. The caller rules out a zero, and -1 under the least integer."""
        assert self.bits <= 64, "wider division needs a runtime library that llvmlite lacks"
        return self._binary("sdiv", divisor)

    def remainder(self, divisor: Int | int) -> Int:
        assert self.bits <= 64, "wider division needs a runtime library that llvmlite lacks"
        return self._binary("srem", divisor)

    def _compare(self, condition: str, other: Int | int) -> Bool:
        ref = self.fn.assign(f"icmp {condition} {self}, {self.coerce(other).ref}")
        return Int(self.fn, ref, 1, self.lanes)

    def __eq__(self, other: Int | int) -> Bool:  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: Int | int) -> Bool:  # type: ignore[override]
        return self._compare("ne", other)

    def __lt__(self, other: Int | int) -> Bool:
        return self._compare("slt", other)

    def __le__(self, other: Int | int) -> Bool:
        return self._compare("sle", other)

    def __gt__(self, other: Int | int) -> Bool:
        return self._compare("sgt", other)

    def __ge__(self, other: Int | int) -> Bool:
        return self._compare("sge", other)

    def below(self, other: Int | int) -> Bool:
        """Unsigned less-than."""
        return self._compare("ult", other)

    def at_most(self, other: Int | int) -> Bool:
        """Unsigned less-or-equal."""
        return self._compare("ule", other)

    def select(self, when_true: V, when_false: V | int) -> V:
        other = when_true.coerce(when_false)
        return when_true._derive(f"select {self}, {when_true}, {other}")

    def min(self, other: Int | int) -> Int:
        return (self < other).select(self, other)

    def max(self, other: Int | int) -> Int:
        return (self > other).select(self, other)

    def __abs__(self) -> Int:
        return (self < 0).select(-self, self)

    def _resize(self, bits: int, extension: str) -> Int:
        if bits == self.bits:
            return self
        op = extension if bits > self.bits else "trunc"
        ref = self.fn.assign(f"{op} {self} to {_int_type(bits, self.lanes)}")
        return Int(self.fn, ref, bits, self.lanes)

    def signed(self, bits: int = 64) -> Int:
        """Sign-extended or truncated to `bits`."""
        return self._resize(bits, "sext")

    def unsigned(self, bits: int = 64) -> Int:
        """Zero-extended or truncated to `bits`."""
        return self._resize(bits, "zext")

    def _intrinsic(self, name: str, *more: Value) -> Int:
        suffix = f"i{self.bits}" if self.lanes == 1 else f"v{self.lanes}i{self.bits}"
        return self.named(self.fn.intrinsic(f"{name}.{suffix}", self.type, self, *more))

    def leading_zeros(self) -> Int:
        return self._intrinsic("ctlz", self.fn.bool(False))

    def trailing_zeros(self) -> Int:
        return self._intrinsic("cttz", self.fn.bool(False))

    def count_ones(self) -> Int:
        return self._intrinsic("ctpop")

    def byte_swapped(self) -> Int:
        return self._intrinsic("bswap")

    def splat(self, lanes: int) -> Int:
        vector = _int_type(self.bits, lanes)
        first = self.fn.assign(f"insertelement {vector} poison, {self}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        ref = self.fn.assign(f"shufflevector {vector} {first}, {vector} poison, {mask}")
        return Int(self.fn, ref, self.bits, lanes)

    def compressed(self, chosen: Int) -> Int:
        """The lanes whose bit is set, and then any. Only if the CPU `can_compress`."""
        lanes = Int(
            self.fn, self.fn.assign(f"bitcast {chosen} to <{self.lanes} x i1>"), 1, self.lanes
        )
        return self._intrinsic("experimental.vector.compress", lanes, self.named("poison"))

    def deposited(self, places: Int) -> Int:
        """The low bits, spread to the set bits of `places`. Only if the CPU `can_compress`."""
        return self.named(self.fn.intrinsic("x86.bmi.pdep.64", "i64", self, places))

    def packed(self) -> Int:
        """A vector's lanes as one integer, the first lane in the lowest bits."""
        bits = self.bits * self.lanes
        return Int(self.fn, self.fn.assign(f"bitcast {self} to i{bits}"), bits)

    def to_float(self) -> Float:
        assert self.bits <= 64, "wider conversion needs a runtime library that llvmlite lacks"
        return Float(self.fn, self.fn.assign(f"sitofp {self} to double"))

    def bits_as_float(self) -> Float:
        return Float(self.fn, self.fn.assign(f"bitcast {self} to double"))


Bool: TypeAlias = Int  # Of one bit.


class Float(Value):
    """A double."""

    __slots__ = ()

    def __init__(self, fn: Function, ref: str) -> None:
        super().__init__(fn, ref, "double")

    @staticmethod
    def constant(fn: Function, number: float) -> Float:
        return Float(fn, f"0x{struct.pack('>d', number).hex().upper()}")

    def named(self, ref: str) -> Self:
        return type(self)(self.fn, ref)

    def coerce(self, other: Value | float) -> Value:
        if isinstance(other, Value):
            return super().coerce(other)
        return Float.constant(self.fn, other)

    def __add__(self, other: Float | float) -> Float:
        return self._binary("fadd", other)

    def __sub__(self, other: Float | float) -> Float:
        return self._binary("fsub", other)

    def __mul__(self, other: Float | float) -> Float:
        return self._binary("fmul", other)

    def __truediv__(self, other: Float | float) -> Float:
        return self._binary("fdiv", other)

    def __neg__(self) -> Float:
        return self._derive(f"fneg {self}")

    def __abs__(self) -> Float:
        return self.named(self.fn.intrinsic("fabs.f64", "double", self))

    def _compare(self, condition: str, other: Float | float) -> Bool:
        return Int(self.fn, self.fn.assign(f"fcmp {condition} {self}, {self.coerce(other).ref}"), 1)

    def __eq__(self, other: Float | float) -> Bool:  # type: ignore[override]
        return self._compare("oeq", other)

    def __ne__(self, other: Float | float) -> Bool:  # type: ignore[override]
        return self._compare("une", other)

    def __lt__(self, other: Float | float) -> Bool:
        return self._compare("olt", other)

    def __le__(self, other: Float | float) -> Bool:
        return self._compare("ole", other)

    def __gt__(self, other: Float | float) -> Bool:
        return self._compare("ogt", other)

    def __ge__(self, other: Float | float) -> Bool:
        return self._compare("oge", other)

    def to_single(self) -> Float:
        """Rounded to single precision."""
        single = self.fn.assign(f"fptrunc {self} to float")
        return self._derive(f"fpext float {single} to double")

    def to_int(self) -> Int:
        """Truncated. The caller rules out what does not fit."""
        return Int(self.fn, self.fn.assign(f"fptosi {self} to i64"))

    def bits(self) -> Int:
        return Int(self.fn, self.fn.assign(f"bitcast {self} to i64"))


class Ptr(Value):
    """An address. It can be read or written only within an extent given by `spanning`.

    A pointer derived by `+` keeps its extent, and checked mode tests every access against it.
    """

    __slots__ = ("extent",)

    def __init__(self, fn: Function, ref: str, extent: tuple[str, str] | None = None) -> None:
        self.fn, self.ref, self.type, self.extent = fn, ref, "ptr", extent

    def named(self, ref: str) -> Self:
        return type(self)(self.fn, ref)

    def spanning(self, size: Int | int) -> Ptr:
        """This address, as the start of `size` bytes, which lie within any extent it has."""
        length = size.ref if isinstance(size, Int) else str(size)
        start = self.ref if self.extent is None else self._access(length)
        return Ptr(self.fn, start, (start, length))

    def __add__(self, offset: Int | int) -> Ptr:
        if isinstance(offset, int) and offset == 0:
            return self
        step = f"i64 {offset:d}" if isinstance(offset, int) else offset
        ref = self.fn.assign(f"getelementptr i8, ptr {self.ref}, {step}")
        return Ptr(self.fn, ref, self.extent)

    def __sub__(self, other: Ptr) -> Int:
        return self.address() - other.address()

    def address(self) -> Int:
        return Int(self.fn, self.fn.assign(f"ptrtoint {self} to i64"))

    def __eq__(self, other: Ptr) -> Bool:  # type: ignore[override]
        return Int(self.fn, self.fn.assign(f"icmp eq {self}, {other.ref}"), 1)

    def is_null(self) -> Bool:
        return self == self.fn.null()

    def _access(self, size: int | str) -> str:
        assert self.extent is not None, "an access through a pointer with no extent"
        if not self.fn.module.checked:
            return self.ref
        return checks.checked_address(self.fn, self.ref, size, *self.extent)

    def load(self, bits: int = 64, lanes: int = 1) -> Int:
        address = self._access(bits * lanes // 8)
        ref = self.fn.assign(f"load {_int_type(bits, lanes)}, ptr {address}, align 1")
        return Int(self.fn, ref, bits, lanes)

    def load_float(self) -> Float:
        return Float(self.fn, self.fn.assign(f"load double, ptr {self._access(8)}, align 1"))

    def load_ptr(self) -> Ptr:
        return Ptr(self.fn, self.fn.assign(f"load ptr, ptr {self._access(8)}, align 1"))

    def store(self, value: Value) -> None:
        size = value.bits * value.lanes // 8 if isinstance(value, Int) else 8
        self.fn.emit(f"store {value}, ptr {self._access(size)}, align 1")

    def load_atomic(self) -> Int:
        """Sees all that was written before the `store_atomic` of the word that it reads."""
        instruction = f"load atomic i64, ptr {self._access(8)} acquire, align 8"
        return Int(self.fn, self.fn.assign(instruction))

    def peek(self) -> Int:
        """Reads a word that another thread may write, afresh each time, and orders nothing."""
        # Not atomic, which LLVM's fast instruction selector lacks. An aligned word cannot tear.
        instruction = f"load volatile i64, ptr {self._access(8)}, align 8"
        return Int(self.fn, self.fn.assign(instruction))

    def store_atomic(self, value: Int | int) -> None:
        word = self.fn.word(value)
        self.fn.emit(f"store atomic {word}, ptr {self._access(8)} release, align 8")

    def fetch_add(self, value: Int | int) -> Int:
        """Adds atomically, and gives the word as it was before."""
        instruction = f"atomicrmw add ptr {self._access(8)}, {self.fn.word(value)} seq_cst"
        return Int(self.fn, self.fn.assign(instruction))

    def compare_exchange(self, expected: Int, new: Int) -> Bool:
        """Atomically stores `new` if the word is `expected`, and gives whether it was."""
        pair = self.fn.assign(f"cmpxchg ptr {self._access(8)}, {expected}, {new} seq_cst seq_cst")
        return Int(self.fn, self.fn.assign(f"extractvalue {{i64, i1}} {pair}, 1"), 1)

    def prefetch(self) -> None:
        read, keep, data = (self.fn.int(flag, 32) for flag in (0, 3, 1))
        self.fn.intrinsic("prefetch.p0", "void", self, read, keep, data)

    def copy_from(self, source: Ptr, size: Int | int) -> None:
        length = self.fn.word(size)
        ends = (Ptr(self.fn, end._access(length.ref)) for end in (self, source))
        self.fn.intrinsic("memcpy.p0.p0.i64", "void", *ends, length, self.fn.bool(False))

    def clear(self, size: Int | int) -> None:
        length = self.fn.word(size)
        start = Ptr(self.fn, self._access(length.ref))
        zero = self.fn.int(0, 8)
        self.fn.intrinsic("memset.p0.i64", "void", start, zero, length, self.fn.bool(False))
