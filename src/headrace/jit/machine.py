"""Turns IR text into machine code in this process. Nothing else calls llvmlite."""

from __future__ import annotations

import threading
import weakref
from functools import cache
from typing import Any, NamedTuple

from headrace.errors import INTERNAL, InternalError, OperationalError
from headrace.jit.function import Listing
from headrace.lru import LruCache

_RECENT_FUNCTIONS = 1024

_thread = threading.local()


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise OperationalError(f"Headrace cannot run generated code: {error}", INTERNAL) from None
    return llvm


@cache
def host() -> tuple[str, str, str, str]:
    """All that machine code depends on: LLVM's version, the platform, the CPU, its features."""
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    version = ".".join(map(str, llvm.llvm_version_info))
    return version, llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def can_compress() -> bool:
    """Whether the CPU has instructions to pack a vector's chosen lanes, and to spread bits."""
    return {"+avx512f", "+bmi2"} <= set(host()[3].split(","))


def _new_target(level: int) -> Any:
    _, triple, cpu, features = host()
    target = _llvm().Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=level, jit=True)


def _target(level: int) -> Any:
    """Setting a target up takes as long as compiling a small function, so each thread keeps its."""
    targets = vars(_thread).setdefault("targets", {})
    if level not in targets:
        targets[level] = _new_target(level)
    return targets[level]


def _optimize(parsed: Any, target: Any) -> None:
    llvm = _llvm()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = True
    tuning.loop_unrolling = False
    with tuning, llvm.create_pass_builder(target, tuning) as builder:
        passes = builder.getModulePassManager()
        passes.run(parsed, builder)
        # `close` would reach the wrong base class's destructor, and leak every pass.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


def object_code(text: str, optimize: bool) -> bytes:
    llvm = _llvm()
    target = _target(2 if optimize else 0)
    with llvm.create_context() as context:
        try:
            parsed = llvm.parse_assembly(text, context)
        except RuntimeError as error:
            raise InternalError(f"Headrace generated invalid code: {error}", INTERNAL) from None
        with parsed:
            parsed.triple = target.triple
            parsed.data_layout = str(target.target_data)
            try:
                parsed.verify()  # LLVM would abort the process on what this finds.
            except RuntimeError as error:
                raise InternalError(f"Headrace generated invalid code: {error}", INTERNAL) from None
            if optimize:
                _optimize(parsed, target)
            return bytes(target.emit_object(parsed))


def _unload(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


class MachineCode:
    """Loaded code. It has an engine of its own, as only closing an engine frees code."""

    def __init__(self, code: bytes, listing: Listing) -> None:
        llvm, names = _llvm(), listing.names
        self._data = listing.data
        for symbol, address in listing.symbols.items():
            if symbol not in names:
                llvm.add_symbol(symbol, address())
        context = llvm.create_context()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), _new_target(0))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        self.addresses: dict[str, int] = {name: engine.get_function_address(name) for name in names}
        # Not at exit: idle workers sleep inside generated code until the process ends.
        weakref.finalize(self, _unload, engine, context).atexit = False


class Compiled(NamedTuple):
    """A function's address, which is valid while its `code` lives."""

    address: int
    code: MachineCode


# Queries share many steps, and all of them if they differ only in the bounds that a scan is given.
_recent: LruCache[Compiled] = LruCache(_RECENT_FUNCTIONS)


def compile_listing(listing: Listing, optimize: bool) -> list[Compiled]:
    """Each of its functions, which must not call each other by name."""
    keys = [(function.fingerprint, optimize) for function in listing.functions]
    found = {key: known for key in keys if (known := _recent.get(key))}
    missing = {key: number for number, key in enumerate(keys) if key not in found}
    if missing:
        listing = listing.only(missing.values())
        linked = object_code(listing.linked_text(embeds_data=optimize), optimize)
        code = MachineCode(linked, listing._replace(symbols={}))
        for key, address in zip(missing, code.addresses.values(), strict=True):
            found[key] = Compiled(address, code)
            _recent.put(key, found[key])
    return [found[key] for key in keys]
