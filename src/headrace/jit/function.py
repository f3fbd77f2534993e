"""Functions and modules under construction, as LLVM IR text, with structured control flow."""

from __future__ import annotations

import builtins
import ctypes
import hashlib
import platform
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

from headrace.jit.values import Bool, Float, Int, Ptr, V, Value

T = TypeVar("T")
Gap: TypeAlias = Callable[[], AbstractContextManager[None]]

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_SYMBOL = re.compile(r"@([\w.]+)")
_UNLIKELY = '!0 = !{!"branch_weights", i32 1, i32 2000}'


class FunctionText(NamedTuple):
    name: str
    text: str
    instructions: int

    @property
    def fingerprint(self) -> bytes:
        """Equal for functions that differ only in their names."""
        return hashlib.blake2b(self.text.replace(self.name, "", 1).encode()).digest()


class Listing(NamedTuple):
    """A finished module. Being only text, it keeps nothing alive that its generators used."""

    functions: Sequence[FunctionText]
    declarations: Mapping[str, str]
    symbols: Mapping[str, Callable[[], int]]
    data: Mapping[str, ctypes.Array[ctypes.c_char]]

    def only(self, numbers: Iterable[int]) -> Listing:
        """Some of the functions, which must not call the others by name."""
        return self._replace(functions=[self.functions[number] for number in numbers])

    @property
    def names(self) -> list[str]:
        return [function.name for function in self.functions]

    def text(self) -> str:
        """For code that is kept on disk, and linked when it is loaded."""
        return self._text({})

    def linked_text(self, embeds_data: bool) -> str:
        """For this process alone: what lies outside the code is spelled as its address.

        LLVM's fast instruction selector gives up on each block that names a symbol. Data that is
        not embedded is read from this listing, which must then outlive the code.
        """
        addresses = {name: address() for name, address in self.symbols.items()}
        if not embeds_data:
            addresses |= {name: ctypes.addressof(data) for name, data in self.data.items()}
        places = {name: f"inttoptr (i64 {address} to ptr)" for name, address in addresses.items()}
        return _SYMBOL.sub(lambda use: places.get(use[1], use[0]), self._text(places))

    def _text(self, placed: Mapping[str, str]) -> str:
        known = {*self.names, *placed}
        outside = [text for name, text in self.declarations.items() if name not in known]
        data = [_embedded(name, data.raw) for name, data in self.data.items() if name not in known]
        return "\n".join([*outside, *data, *(each.text for each in self.functions), _UNLIKELY])


def _embedded(name: str, data: bytes) -> str:
    escaped = "\\" + data.hex("\\") if data else ""
    return f'@{name} = private constant [{len(data)} x i8] c"{escaped}", align 16'


class Module:
    """Functions that are compiled together, and the outside symbols that they use."""

    def __init__(self, checked: bool = False) -> None:
        self.checked = checked
        self.functions: list[Function] = []
        self.symbols: dict[str, Callable[[], int]] = {}
        self._declarations: dict[str, str] = {}
        self._data: dict[str, ctypes.Array[ctypes.c_char]] = {}

    def declare(self, name: str, text: str) -> None:
        self._declarations[name] = text

    def finish(self) -> Listing:
        functions = [FunctionText(fn.name, fn.text(), fn.size) for fn in self.functions]
        return Listing(functions, self._declarations, self.symbols, self._data)

    def constant_data(self, data: bytes) -> str:
        # Named by its content, so that functions of equal text mean the same.
        name = f"data.{hashlib.blake2b(data, digest_size=16).hexdigest()}"
        self._data[name] = ctypes.create_string_buffer(data, len(data))
        return f"@{name}"


class Variable(Generic[V]):
    """A mutable local. A pointer read from one has lost its extent."""

    def __init__(self, fn: Function, initial: V) -> None:
        self._like = initial
        self._slot = fn.stack_slot(initial.type)
        self.value = initial

    @property
    def value(self) -> V:
        like = self._like
        return like.named(like.fn.assign(f"load {like.type}, ptr {self._slot}"))

    @value.setter
    def value(self, new: V | int) -> None:
        self._like.fn.emit(f"store {self._like.coerce(new)}, ptr {self._slot}")


class Label:
    """The end of a block or loop, and for a loop also the start of its next round."""

    def __init__(self, fn: Function) -> None:
        self._fn = fn
        self.end = fn.new_label()
        self.again = fn.new_label()

    def leave(self) -> None:
        self._fn.jump(self.end)

    def leave_if(self, condition: Bool) -> None:
        self._fn.jump_if(condition, self.end)

    def repeat(self) -> None:
        self._fn.jump(self.again)

    def repeat_if(self, condition: Bool) -> None:
        self._fn.jump_if(condition, self.again)


class _When:
    """Not a `contextmanager`, which would cost more than the instructions within."""

    __slots__ = ("_end", "_fn")

    def __init__(self, fn: Function, end: str) -> None:
        self._fn, self._end = fn, end

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._fn._place(self._end)
        self._fn._last_when = len(self._fn._lines)


class Function:
    """One function. It returns a word, a pointer or nothing, always through its exit code."""

    def __init__(
        self,
        module: Module,
        name: str,
        parameters: Sequence[type[Int] | type[Ptr]],
        returns: type[Int] | type[Ptr] | None,
        attributes: str = "",
    ) -> None:
        self.module = module
        self.name = name
        self._attributes = attributes
        self._count = 0
        self._slots: list[str] = []
        self._entry: list[str] = []
        self._body: list[str] = []
        self._exit: list[str] = []
        self._lines = self._body
        self._memo: dict[Hashable, Any] = {}
        self._last_when = -1
        self.arguments: list[Any] = [
            kind(self, f"%a{index}") for index, kind in enumerate(parameters)
        ]
        self._result: Variable[Any] | None = None
        self._return_type = "void"
        if returns is not None:
            zero = self.int(0) if returns is Int else self.null()
            self._return_type = zero.type
            with self.at_entry():
                self._result = self.variable(zero)
        module.functions.append(self)

    def text(self) -> str:
        finish = ["ret void"]
        if self._result is not None:
            finish = []
            with self._section(finish):
                self.emit(f"ret {self._result.value}")
        parameters = ", ".join(map(str, self.arguments))
        head = f"define {self._return_type} @{self.name}({parameters}) nounwind {self._attributes}"
        start = [*self._slots, *self._entry]
        return "\n".join(
            [head + " {", *start, *self._body, "br label %exit", "exit:", *self._exit, *finish, "}"]
        )

    @property
    def size(self) -> builtins.int:
        """The number of instructions."""
        return len(self._entry) + len(self._body) + len(self._exit)

    # Instructions, for the rest of this package.

    def emit(self, instruction: str) -> None:
        self._lines.append(instruction)

    def assign(self, instruction: str) -> str:
        self._count += 1
        ref = f"%v{self._count}"
        self._lines.append(f"{ref} = {instruction}")
        return ref

    def stack_slot(self, type: str) -> str:
        self._count += 1
        self._slots.append(f"%v{self._count} = alloca {type}, align 16")
        return f"%v{self._count}"

    def new_label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def jump(self, label: str) -> None:
        # What follows is unreachable, but needs a block to stand in.
        self._lines += (f"br label %{label}", f"{self.new_label()}:")

    def jump_if(self, condition: Bool, label: str) -> None:
        onward = self.new_label()
        self._lines += (f"br {condition}, label %{label}, label %{onward}", f"{onward}:")

    def _place(self, label: str) -> None:
        self._lines += (f"br label %{label}", f"{label}:")

    def call(self, target: str, returns: str, arguments: Sequence[Value]) -> str:
        instruction = f"call {returns} {target}({', '.join(map(str, arguments))})"
        if returns != "void":
            return self.assign(instruction)
        self.emit(instruction)
        return ""

    def call_symbol(self, name: str, returns: str, arguments: Sequence[Value]) -> str:
        types = ", ".join(argument.type for argument in arguments)
        self.module.declare(name, f"declare {returns} @{name}({types}) nounwind")
        return self.call(f"@{name}", returns, arguments)

    def intrinsic(self, name: str, returns: str, *arguments: Value) -> str:
        return self.call_symbol(f"llvm.{name}", returns, arguments)

    # Values.

    def int(self, number: builtins.int, bits: builtins.int = 64, lanes: builtins.int = 1) -> Int:
        if lanes == 1 and bits >= 32 and -(2**31) <= number < 2**31:
            return Int(self, f"{number:d}", bits)
        if bits == 1:
            text = "true" if number else "false"
        else:
            assert -(1 << (bits - 1)) <= number < 1 << bits, f"{number} does not fit {bits} bits"
            text = f"{number - (1 << bits) if number >> (bits - 1) > 0 else number:d}"
        return Int(self, text if lanes == 1 else f"splat (i{bits} {text})", bits, lanes)

    def word(self, number: Int | builtins.int) -> Int:
        return number if isinstance(number, Int) else self.int(number)

    def bool(self, truth: builtins.bool) -> Bool:
        return self.int(truth, 1)

    def float(self, number: builtins.float) -> Float:
        return Float.constant(self, number)

    def null(self) -> Ptr:
        return Ptr(self, "null")

    def pointer(self, address: Int) -> Ptr:
        return Ptr(self, self.assign(f"inttoptr {address} to ptr"))

    def data(self, content: bytes) -> Ptr:
        """Read-only bytes, which live as long as this function's machine code."""
        ref = self.once(content, lambda: self.module.constant_data(content))
        return Ptr(self, ref).spanning(len(content))

    def outside_data(self, name: str, address: Callable[[], builtins.int]) -> Ptr:
        """Memory that the process provides when the code is linked."""
        self.module.declare(name, f"@{name} = external global i8")
        self.module.symbols[name] = address
        return Ptr(self, f"@{name}")

    def variable(self, initial: V) -> Variable[V]:
        return Variable(self, initial)

    def counter(self, initial: Int | builtins.int = 0) -> Variable[Int]:
        return Variable(self, self.word(initial))

    def buffer(self, size: builtins.int) -> Ptr:
        """Uninitialised stack memory."""
        return Ptr(self, self.stack_slot(f"[{size} x i8]")).spanning(size)

    def call_pointer(self, target: Ptr, *arguments: Value) -> Int:
        return Int(self, self.call(target.ref, "i64", arguments))

    # Control flow.

    def when(self, condition: Bool, *, unlikely: builtins.bool = False) -> _When:
        then, end = self.new_label(), self.new_label()
        weights = ", !prof !0" if unlikely else ""
        self._lines += (f"br i1 {condition.ref}, label %{then}, label %{end}{weights}", f"{then}:")
        return _When(self, end)

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        assert self._last_when == len(self._lines), "`otherwise` must directly follow `when`"
        end = self.new_label()
        self._lines[-2] = f"br label %{end}"
        yield
        self._place(end)

    @contextmanager
    def block(self) -> Iterator[Label]:
        """Runs once, unless it is left early."""
        label = Label(self)
        yield label
        self._place(label.end)

    @contextmanager
    def loop(self) -> Iterator[Label]:
        """Repeats until it is left."""
        label = Label(self)
        self._place(label.again)
        yield label
        self._lines += (f"br label %{label.again}", f"{label.end}:")

    @contextmanager
    def range(
        self, start: Int | builtins.int, stop: Int | builtins.int, step: Int | builtins.int = 1
    ) -> Iterator[Int]:
        position = self.counter(start)
        with self.loop() as loop:
            index = position.value
            loop.leave_if(index >= stop)
            yield index
            position.value = self.word(step)._binary("add nsw", index)

    def ret(self, result: Value | builtins.int | None = None) -> None:
        """Leave the function. With no `result`, one that has a result gives zero or null."""
        if result is not None:
            assert self._result is not None
            self._result.value = result
        self.jump("exit")

    def ret_if(self, condition: Bool, result: Value | builtins.int | None = None) -> None:
        if result is None:
            self.jump_if(condition, "exit")
            return
        with self.when(condition):
            self.ret(result)

    def spin_hint(self) -> None:
        """Tell the processor that this is a busy wait."""
        if _IS_X86:
            self.intrinsic("x86.sse2.pause", "void")

    # Code out of line.

    @contextmanager
    def _section(self, lines: list[str]) -> Iterator[None]:
        outer, self._lines = self._lines, lines
        try:
            yield
        finally:
            self._lines = outer

    def at_entry(self) -> AbstractContextManager[None]:
        """Code that runs first. Its values are usable everywhere, so it must not return."""
        return self._section(self._entry)

    def gap(self) -> Gap:
        """This place in the code, to which more can be added later."""
        lines, place = self._lines, len(self._lines)
        self.emit("")

        @contextmanager
        def fill() -> Iterator[None]:
            added: list[str] = []
            with self._section(added):
                yield
            lines[place] = "\n".join([lines[place], *added])

        return fill

    def at_exit(self) -> AbstractContextManager[None]:
        """Code that runs however the function returns."""
        return self._section(self._exit)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` emits into the entry code, the first time that `key` is asked for."""
        if key not in self._memo:
            with self.at_entry():
                self._memo[key] = make()
        return cast(T, self._memo[key])
