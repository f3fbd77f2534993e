"""From a physical plan to a program that is ready to run."""

from __future__ import annotations

import time
from array import array
from collections.abc import Mapping
from dataclasses import dataclass

from headrace.codegen.builder import BranchBuilder, ProgramBuilder
from headrace.codegen.operators import Translation
from headrace.codegen.operators.sinks import deliver
from headrace.plan.common import TableRef
from headrace.plan.distributed import Send
from headrace.plan.physical import Plan
from headrace.runtime.program import BranchCode, Program
from headrace.runtime.tiers import Tier, TieredCode
from headrace.storage.table import Table


@dataclass(frozen=True)
class CodeOptions:
    checked: bool = False
    tier: Tier = Tier.ADAPTIVE


def _finished(branch: BranchBuilder) -> BranchCode:
    steps = array("q", [pipeline[0] for pipeline in branch.pipelines])
    marks = array("q", branch.marks)
    return BranchCode(branch.tasks, steps, marks, branch.task_size, branch.descendants)


def compile_plan(
    plan: Plan, tables: Mapping[TableRef, Table], options: CodeOptions, trusted_bytes: int
) -> Program:
    """Code that spills a join's table is made only if that could outgrow `trusted_bytes`."""
    started = time.perf_counter()
    builder = ProgramBuilder(options.checked)
    translation = Translation(builder, tables, trusted_bytes)
    root_branch = BranchBuilder(builder, isinstance(plan.root, Send) and plan.root.is_parallel)
    root = translation.translate(plan.root, root_branch)
    root_branch.descendants = len(builder.branches) - 1
    result = None
    if plan.outputs:
        result = deliver(root, plan.outputs)
    else:
        root.produce(lambda fn, row: None)
    pipelines = [pipeline for branch in builder.branches for pipeline in branch.pipelines]
    return Program(
        generation_seconds=time.perf_counter() - started,
        code=TieredCode(builder.module.finish(), pipelines, options.tier),
        is_checked=options.checked,
        branches=[_finished(branch) for branch in builder.branches],
        shared_size=builder.shared_size,
        setups=builder.setups,
        services=builder.services,
        python_functions=builder.python_functions,
        errors=builder.errors,
        counters=[translation.counters[operator] for operator in plan.operators],
        bitmap_offsets={name: each.memory.offset for name, each in translation.bitmaps.items()},
        result=result,
        assumptions=translation.assumptions,
        expected_bytes=translation.expected_bytes,
        constants=builder.constants,
    )
