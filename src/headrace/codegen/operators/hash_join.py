"""Hash joins, and nested loops as a join whose table has one bucket.

The producers of an exchange below a hash join write its rows straight into the join's partitioned
pages, and those pages are the exchange's packets.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from headrace.codegen.builder import BranchBuilder, State, TaskFunction
from headrace.codegen.operators.base import (
    Consumer,
    Translation,
    Translator,
    count,
    translates,
)
from headrace.codegen.operators.exchange import await_producers
from headrace.codegen.operators.join import Block, StoringJoin
from headrace.codegen.rows import Row
from headrace.codegen.storing import Storage
from headrace.codegen.values import comparing
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.value import SqlValue
from headrace.jit import Bool, Int, Label, Ptr
from headrace.plan import physical
from headrace.plan.expressions import Comparison
from headrace.plan.physical import Exchange, JoinKey, Routing
from headrace.runtime import join_table
from headrace.runtime.join_shares import ShareReader, Sharing, next_block, rehashed
from headrace.runtime.join_table import TAG_BITS, JoinTable, share_of, tag_of
from headrace.runtime.pages import (
    PARTITIONS,
    PartitionedRows,
    Partitions,
    add_page,
    await_partitions,
    each_row_of,
    hand_over,
    partition_of,
)
from headrace.runtime.records import MORE
from headrace.runtime.spill import hand_over_or_spill, read_page

_TABLE_COPIES = 2  # Beside its pages, a table needs a copy of their rows, and a directory.
_USUAL_STRING_BYTES = 64
_ESTIMATE_MARGIN = 16


def _at_common_scale(value: SqlValue, key: JoinKey) -> SqlValue:
    """Equal numbers must hash alike."""
    if not value.type.is_exact:
        return value
    digits = max(key.build.type.scale, key.probe.type.scale) - value.type.scale
    number, low, high = Exact.of(value).scaled_up(digits)
    return SqlValue(replace(value.shape, low=low, high=high), number, value.null)


@translates(physical.Join)
def _join(node: physical.Join, branch: BranchBuilder, translation: Translation) -> Translator[Any]:
    return (PartitionedJoin if node.in_shares else WholeJoin)(node, branch, translation)


class _HashJoin(StoringJoin[physical.Join]):
    _table: Callable[[TaskFunction], JoinTable]
    _place_of: Callable[[Int], Int]  # From a hash to the partition of its row.
    _is_rehashed = False

    def _hash(self, fn: TaskFunction, values: list[SqlValue], on_null: Label | None) -> Int:
        """Leaves by `on_null` if a key is a NULL that can match nothing."""
        keys = self.node.keys
        for key, value in zip(keys, values, strict=True):
            if on_null and value.null is not None and not key.null_safe:
                on_null.leave_if(value.null)
        return (
            comparing.hash_values(list(map(_at_common_scale, values, keys))) if keys else fn.int(0)
        )

    def _lay_out(self, build: Translator[Any], probe: Translator[Any]) -> None:
        super()._lay_out(build, probe)
        self._build_rows = Storage(self._layout, self.translation.spills(self.node), lead=8)
        self._probe_rows = self._storage(probe.shapes.values())

    def _rows_of(self, fn: TaskFunction) -> Ptr:
        return fn.once((self, "rows"), lambda: self._table(fn).rows)

    def _bucket(self, fn: TaskFunction, row: Row, on_none: Label) -> tuple[Int, Int]:
        table = fn.once((self, "table"), lambda: self._table(fn))
        if not self.node.keys:
            return fn.int(0), fn.once((self, "end"), lambda: table.row_bytes)
        directory, shift = fn.once((self, "directory"), lambda: (table.directory, table.shift))
        digest = self._hash(fn, [row[key.probe] for key in self.node.keys], on_none)
        digest = rehashed(digest) if self._is_rehashed else digest
        bucket, tag = directory.address(digest >> shift), tag_of(digest)
        word = (bucket + 8).load()
        on_none.leave_if((word & tag) != tag)
        return bucket.load() >> TAG_BITS, word >> TAG_BITS

    def _check_keys(self, row: Row, on_mismatch: Label) -> None:
        for key in self.node.keys:
            op = Comparison.IS if key.null_safe else Comparison.EQ
            on_mismatch.leave_if(~comparing.compare(op, row[key.probe], row[key.build]).is_true())

    def _collect_build_rows(
        self, target: Callable[[TaskFunction], Partitions], copies: int | None
    ) -> None:
        """Each is stored after its hash. Room is left for `copies` of them; None never spills."""
        node, storage, producer = self.node, self._build_rows, self._build.branch
        own_rows = producer.state(PartitionedRows)

        def store(fn: TaskFunction, row: Row) -> None:
            with fn.block() as block:
                on_null = None if node.build_output.keeps_unmatched else block
                digest = self._hash(fn, [row[key.build] for key in node.keys], on_null)
                number, values = self._place_of(digest), [row[column] for column in self._stored]
                if copies is None:
                    rows = own_rows.at(fn).partitions[number]
                    make_room = partial(add_page, fn, fn.task, rows, storage.size)
                    stored = storage.append(fn, rows, values, make_room)
                else:
                    stored = storage.append_to(fn, own_rows.at(fn), number, values)
                stored.store(digest)
                if self._marks_rows:
                    (stored + 8).store(fn.int(0))

        self._build.produce(store)
        with producer.chore() as fn:
            if copies is None:
                hand_over(fn, fn.task, own_rows.at(fn), target(fn), storage.size)
            else:
                format = storage.format(fn)
                hand_over_or_spill(fn, fn.task, own_rows.at(fn), target(fn), format, copies)

    def _store_probe_row(self, fn: TaskFunction, own_rows: PartitionedRows, row: Row) -> None:
        with fn.block() as block:
            on_null = None if self.node.probe_output.keeps_unmatched else block
            digest = self._hash(fn, [row[key.probe] for key in self.node.keys], on_null)
            self._probe_rows.append_to(fn, own_rows, self._place_of(digest), row.values())

    def _finish(self, emit: Consumer, sharers: Callable[[TaskFunction], Int | int]) -> None:
        if self._marks_rows:
            with self.branch.chore() as fn:
                join_table.finish_probing(fn, fn.task, self._table(fn), sharers(fn))
            with self.branch.pipeline() as fn:
                table = self._table(fn)
                self._emit_build_rows(fn, table.address_of("next_leftover"), table.row_bytes, emit)
        with self.branch.chore() as fn:
            join_table.release_table(fn, fn.task, self._table(fn), sharers(fn))

    def _join_shares(
        self,
        emit: Consumer,
        builds: Callable[[TaskFunction], Partitions],
        probes: State[Partitions],
        sharing: Sharing,
    ) -> None:
        """See `runtime.join_shares`."""
        branch, storage, state = self.branch, self._probe_rows, self.branch.state(ShareReader)
        share = copy(self)  # The same join, over the task's own table.
        share._table = lambda fn: state.at(fn).table
        share._is_rehashed = Sharing.REHASHED in sharing
        with branch.loop() as done:
            with branch.pipeline() as fn:
                sources = builds(fn), probes.at(fn), self._build_rows.format(fn)
                fn.ret_if(next_block(fn, fn.task, state.at(fn), *sources, sharing) == 0, done)
            with branch.pipeline() as fn:
                reader = state.at(fn)
                page = read_page(fn, fn.task, reader.probe_pages, storage.format(fn))
                fn.ret_if(page.is_null())
                with each_row_of(fn, page, storage.size) as row:
                    block = _block(fn, reader) if self.node.probe_output.is_independent else None
                    share._try(fn, storage.layout.load_row(row, self._probe.shapes), emit, block)
                fn.ret(MORE)
            share._finish(emit, lambda fn: 1)
        branch.forget(state.memory)


def _block(fn: TaskFunction, reader: ShareReader) -> Block:
    """For the next probe row."""
    number, has_blocks = reader.probe_row, ~reader.match_array.is_null()
    reader.probe_row = number + 1
    had_match = fn.variable(fn.bool(False))
    with fn.when(has_blocks, unlikely=True):
        had_match.value = ((reader.matches[number >> 6] >> (number & 63)) & 1) != 0

    def note_match() -> None:
        with fn.when(has_blocks, unlikely=True):
            reader.matches[number >> 6] |= 1 << (number & 63)

    return Block(reader.is_last_block != 0, had_match.value, note_match)


class WholeJoin(_HashJoin):
    """One table, which probe rows stream past. Under a broadcast, all tasks build and share it.

    If the build rows are spilled, the probe rows are stored too, and joined a share at a time.
    """

    _place_of = staticmethod(partition_of)

    def __init__(
        self, node: physical.Join, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._broadcast_rows = None
        if isinstance(node.build, Exchange) and node.build.routing is Routing.BROADCAST:
            self._absorbed = (node.build,)
            self._broadcast_rows = translation.counter(node.build, branch)
            build = translation.translate_producer(node.build, branch)
        else:
            build = self._input(node.build)
        self._table = (self.program if self._absorbed else branch).state(JoinTable).at
        self._lay_out(build, self._input(node.probe))

    def _is_trusted(self) -> bool:
        """Whether the table is small for certain, or even if its estimate is far too low."""
        strings = sum(shape.transient for shape in self._layout.shapes)
        row_bytes = _TABLE_COPIES * self._build_rows.size + strings * _USUAL_STRING_BYTES
        expected, certain = self.node.build.rows * row_bytes, self._build.max_rows * row_bytes
        if min(expected * _ESTIMATE_MARGIN, certain) >= self.translation.trusted_bytes:
            return False
        self.translation.expected_bytes += int(min(expected, certain))
        return True

    def _produce(self, emit: Consumer) -> None:
        is_trusted = self._is_trusted()
        copies = None if is_trusted else _TABLE_COPIES
        self._collect_build_rows(lambda fn: self._table(fn).pages, copies)
        with self.branch.chore() as fn:
            table = self._table(fn)
            if self._broadcast_rows:
                await_producers(fn, table.pages, self._build.branch)
                count(fn, self._broadcast_rows, table.pages.row_count)
            join_table.build_table(fn, fn.task, table, self._layout.size)
        if is_trusted:
            self._probe.produce(lambda fn, row: self._try(fn, row, emit))
        else:
            self._probe_or_store(emit)
        self._finish(emit, lambda fn: fn.task.branch.task_count if self._absorbed else 1)

    def _probe_or_store(self, emit: Consumer) -> None:
        branch, own_rows = self.branch, self.branch.state(PartitionedRows)
        # A probe row must stay in its task, unless the plan has build rows come from any.
        is_dealt = bool(self._absorbed) and self._marks_rows
        probes = (self.program if is_dealt else branch).state(Partitions)

        def has_spilled(fn: TaskFunction) -> Bool:
            return fn.once((self, "spilled"), lambda: self._table(fn).pages.has_spilled != 0)

        def consume(fn: TaskFunction, row: Row) -> None:
            with fn.when(has_spilled(fn), unlikely=True):
                self._store_probe_row(fn, own_rows.at(fn), row)
            with fn.otherwise():
                self._try(fn, row, emit)

        self._probe.produce(consume)
        joined = branch.mark()
        with branch.pipeline() as fn:
            fn.ret_if(~has_spilled(fn), joined)
            format = self._probe_rows.format(fn)
            hand_over_or_spill(fn, fn.task, own_rows.at(fn), probes.at(fn), format, 0)
            if is_dealt:
                await_partitions(fn, fn.task, probes.at(fn), branch.number)
        sharing = Sharing.REHASHED
        if self._absorbed:
            sharing |= Sharing.DEALT if is_dealt else Sharing.BORROWED
        self._join_shares(emit, lambda fn: self._table(fn).pages, probes, sharing)
        if not is_dealt:
            branch.forget(probes.memory)
        branch.place(joined)


class PartitionedJoin(_HashJoin):
    """Both inputs are cut into shares. Exchanges send share `s` to task `s` modulo the DOP.

    A task joins one share at a time, so its table fits the cache where a whole one would not.
    """

    _place_of = staticmethod(share_of)

    def __init__(
        self, node: physical.Join, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        exchanges = [
            s for s in node.inputs if isinstance(s, Exchange) and s.routing is Routing.HASH
        ]
        self._absorbed = tuple(exchanges)
        self._received = [translation.counter(side, branch) for side in exchanges]
        self._shares = [(self.program if exchanges else branch).state(Partitions) for _ in range(2)]
        producers = [translation.translate_producer(side, branch) for side in exchanges]
        build, probe = producers or map(self._input, node.inputs)
        self._lay_out(build, probe)

    def _produce(self, emit: Consumer) -> None:
        (builds, probes), producer = self._shares, self._probe.branch
        self._collect_build_rows(builds.at, copies=0)
        own_rows = producer.state(PartitionedRows)
        self._probe.produce(lambda fn, row: self._store_probe_row(fn, own_rows.at(fn), row))
        with producer.chore() as fn:
            format = self._probe_rows.format(fn)
            hand_over_or_spill(fn, fn.task, own_rows.at(fn), probes.at(fn), format, 0)
        sources = self._build, self._probe
        for shares, source, received in zip(self._shares, sources, self._received, strict=False):
            with self.branch.chore() as fn:
                await_producers(fn, shares.at(fn), source.branch)
                with fn.range(fn.task.index, PARTITIONS, fn.task.branch.task_count) as number:
                    count(fn, received, shares.at(fn).partitions[number].row_count)
        self._join_shares(emit, builds.at, probes, Sharing.DEALT if self._absorbed else Sharing(0))
        if not self._absorbed:
            self.branch.forget(builds.memory, probes.memory)
