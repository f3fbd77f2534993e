"""Stream and hash aggregates.

Unless its input is sorted, a parallel one is translated as a whole, from its global half down to
its partial half, as the exchange between them carries states that nothing else understands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace.codegen.accumulators import Accumulators
from headrace.codegen.builder import BranchBuilder, Memory, TaskFunction
from headrace.codegen.operators.base import Consumer, Translation, Translator, count, translates
from headrace.codegen.operators.exchange import Outlet, await_producers
from headrace.codegen.rows import Layout, Row
from headrace.codegen.storing import renewed
from headrace.codegen.values import comparing
from headrace.codegen.values.value import SqlValue
from headrace.jit import Array, Int, Ptr
from headrace.plan import physical
from headrace.plan.physical import Phase
from headrace.runtime import group_table, memory, pages, spill
from headrace.runtime.exchange import Receiver, receive
from headrace.runtime.group_table import (
    CACHED_SLOT_BITS,
    GroupReader,
    GroupTable,
    home_slot,
    next_groups,
)
from headrace.runtime.memory import Buffer
from headrace.runtime.pages import Partitions, each_row, each_row_of, partition_of
from headrace.runtime.records import MORE, Arena
from headrace.runtime.scheduler import start_branch

_MOST_EXPECTED_SLOT_BITS = 19


@translates(physical.Aggregate)
def _aggregate(
    node: physical.Aggregate, branch: BranchBuilder, translation: Translation
) -> Translator[Any]:
    kind = SortedAggregate if node.order else HashAggregate if node.keys else ScalarAggregate
    return kind(node, branch, translation)


class _Aggregate(Translator[physical.Aggregate]):
    def __init__(
        self, node: physical.Aggregate, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._is_split = node.phase is Phase.GLOBAL and not node.order
        if self._is_split:
            exchange = node.input
            assert isinstance(exchange, physical.Exchange)
            partial = exchange.input
            assert isinstance(partial, physical.Aggregate)
            with branch.producer(exchange.streams is not physical.Streams.DISTRIBUTE) as producer:
                self._source = translation.translate(partial.input, producer)
            self._partial_rows = translation.counter(partial, producer)
            self._exchange_rows = translation.counter(exchange, branch)
            self._absorbed = (exchange, partial)
        else:
            self._source = self._input(node.input)
        source = self._source
        self._states = Accumulators(
            node.aggregations, source.shapes, source.max_rows, not node.keys
        )
        self._key_shapes = source.shapes_of(node.keys)
        shapes = dict(zip(node.keys, self._key_shapes, strict=True)) | self._states.result_shapes
        self._describe(shapes, source.max_rows if node.keys else 1)

    def _results(self, fn: TaskFunction, group: list[SqlValue]) -> Row:
        """From a group's keys, followed by its states."""
        keys = self.node.keys
        return dict(zip(keys, group, strict=False)) | self._states.results(fn, group[len(keys) :])


class ScalarAggregate(_Aggregate):
    """With no keys. Its one row of states lives in registers while a morsel is read."""

    def _produce(self, emit: Consumer) -> None:
        layout, producer = Layout(self._states.shapes), self._source.branch
        totals = producer.memory(layout.size)

        def accumulate(fn: TaskFunction, row: Row) -> None:
            at = fn.once(self, lambda: _local_copy(fn, totals))
            self._states.combine(fn, layout, at, self._states.contributions(fn, row))

        self._source.produce(accumulate)
        if self._is_split:
            totals = self._gather(layout, totals)
        with self.branch.pipeline() as fn:
            emit(fn, self._states.results(fn, layout.load_all(totals.at(fn))))
        self.branch.forget(totals)

    def _gather(self, layout: Layout, partial_totals: Memory) -> Memory:
        producer = self._source.branch
        outlet = Outlet(producer, self.branch, self._storage(layout.shapes))
        outlet.open()
        with producer.pipeline() as fn:
            outlet.send(fn, layout.load_all(partial_totals.at(fn)))
            count(fn, self._partial_rows)
        outlet.close()

        totals, receiver = self.branch.memory(layout.size), self.branch.state(Receiver)
        with self.branch.chore() as fn:
            start_branch(fn, fn.query, producer.number)
            with fn.loop() as packets:
                packet = receive(fn, fn.task, outlet.port.at(fn), receiver.at(fn))
                packets.leave_if(packet.is_null())
                with each_row_of(fn, packet, layout.size) as row:
                    self._states.combine(fn, layout, totals.at(fn), layout.load_all(row))
                    count(fn, self._exchange_rows)
        return totals


def _local_copy(fn: TaskFunction, state: Memory) -> Ptr:
    copy, original = fn.buffer(state.size), state.at(fn)
    copy.copy_from(original, state.size)
    with fn.at_exit():
        original.copy_from(copy, state.size)
    return copy


class SortedAggregate(_Aggregate):
    """Holds one group, and emits it when a row of the next arrives."""

    def _produce(self, emit: Consumer) -> None:
        keys, layout = self.node.keys, Layout([*self._key_shapes, *self._states.shapes])
        group, is_open = self.branch.memory(layout.size), self.branch.memory()
        strings = self.branch.state(Arena)

        def emit_group(fn: TaskFunction) -> None:
            with fn.when(fn.cached(is_open).value != 0):
                emit(fn, self._results(fn, layout.load_all(group.at(fn))))

        def accumulate(fn: TaskFunction, row: Row) -> None:
            values, new = [row[key] for key in keys], self._states.contributions(fn, row)
            with fn.block() as done:
                with fn.block() as same_group:
                    same_group.leave_if(fn.cached(is_open).value == 0)
                    for index, value in enumerate(values):
                        same_group.leave_if(
                            ~comparing.same(value, layout.load(group.at(fn), index))
                        )
                    self._states.combine(fn, layout, group.at(fn), new)
                    done.leave()
                emit_group(fn)
                layout.store_all(
                    fn, group.at(fn), [*values, *new], renewed(fn, strings, layout.shapes)
                )
                fn.cached(is_open).value = 1

        self._source.produce(accumulate)
        with self.branch.pipeline() as fn:
            emit_group(fn)
        self.branch.forget(is_open)


class HashAggregate(_Aggregate):
    """See `runtime.group_table`. In parallel, partition `p` goes to consumer `p` modulo the DOP."""

    def _produce(self, emit: Consumer) -> None:
        self._groups = self._storage([*self._key_shapes, *self._states.shapes], header=8)
        self._layout = self._groups.layout
        producer = self._source.branch
        self._table = producer.state(GroupTable)
        self._pages = (self.program if self._is_split else self.branch).state(Partitions)
        # Groups that are expected to fit the larger caches are all kept findable from the start.
        expected_bits = int(self.node.rows * 3).bit_length()
        if expected_bits > _MOST_EXPECTED_SLOT_BITS:
            expected_bits = 0
        with producer.chore() as fn:
            wanted_bits = max(expected_bits, CACHED_SLOT_BITS)
            group_table.open_groups(fn, fn.task, self._table.at(fn), wanted_bits)
        self._source.produce(self._accumulate)
        with producer.chore() as fn:
            table = self._table.at(fn)
            memory.release(fn, fn.query, table.directory_array)
            groups = spill.hand_over_or_spill(
                fn, fn.task, table.groups, self._pages.at(fn), self._groups.format(fn), 0
            )
            if self._is_split:
                count(fn, self._partial_rows, groups)
        if self._is_split:
            with self.branch.chore() as fn:
                await_producers(fn, self._pages.at(fn), producer)
        self._finish_partitions(emit)

    @contextmanager
    def _find_group(
        self,
        fn: TaskFunction,
        directory: Array,
        slot_bits: Int,
        digest: Int,
        keys: list[SqlValue],
        on_found: Callable[[Ptr], None],
    ) -> Iterator[Ptr]:
        """The body runs if there is no such group, with the directory's free slot."""
        layout = self._layout
        slot = fn.counter(home_slot(digest, slot_bits))
        with fn.block() as done:
            with fn.loop() as probe:
                found = directory.address(slot.value).load_ptr()
                probe.leave_if(found.is_null())
                group = found.spanning(layout.size)
                with fn.block() as candidate:
                    candidate.leave_if(group.load() != digest)
                    for index, key in enumerate(keys):
                        candidate.leave_if(~comparing.same(key, layout.load(group, index)))
                    on_found(group)
                    done.leave()
                slot.value = (slot.value + 1) & ((1 << slot_bits) - 1)
            yield directory.address(slot.value)

    def _accumulate(self, fn: TaskFunction, row: Row) -> None:
        layout, table = self._layout, self._table.at(fn)
        keys = [row[key] for key in self.node.keys]
        new = self._states.contributions(fn, row)
        digest = comparing.hash_values(keys) | 1  # A hash of zero marks a merged group.

        def update(group: Ptr) -> None:
            self._states.combine(fn, layout, group, new, lambda: partition().last.strings)

        def partition() -> pages.Rows:
            return table.groups.partitions[partition_of(digest)]

        def make_room() -> Int:
            return group_table.add_group_page(fn, fn.task, table, rows, self._groups.format(fn))

        with self._find_group(fn, table.directory, table.slot_bits, digest, keys, update) as slot:
            rows = partition()
            group = self._groups.append(fn, rows, [*keys, *new], make_room)
            slot.store(group)
            group.store(digest)
            table.room -= 1
            with fn.when(table.room == 0, unlikely=True):
                fn.ret_if(group_table.make_room(fn, fn.task, table, layout.size) == 0)

    def _merge(self, fn: TaskFunction, partition: pages.Partition) -> None:
        """In place: each later group of a key is folded into the first, and marked as merged."""
        layout, key_count = self._layout, len(self.node.keys)
        slot_bits = 65 - partition.row_count.leading_zeros()
        start = group_table.merge_directory(
            fn, fn.task, self.branch.state(Buffer).at(fn), slot_bits
        )
        fn.ret_if(start.is_null())
        directory = Array(start, 1 << slot_bits)
        with each_row(fn, partition.first, layout.size) as group:
            fn.poll()
            values = layout.load_all(group)

            def fold(first: Ptr) -> None:
                self._states.combine(
                    fn, layout, first, values[key_count:], lambda: partition.first.strings
                )
                group.store(fn.int(0))

            keys = values[:key_count]
            with self._find_group(fn, directory, slot_bits, group.load(), keys, fold) as slot:
                slot.store(group)

    def _finish_partitions(self, emit: Consumer) -> None:
        layout = self._layout
        reader = self.branch.state(GroupReader)
        with self.branch.pipeline() as fn:
            source, format = self._pages.at(fn), self._groups.format(fn)
            has_more = next_groups(fn, fn.task, reader.at(fn), source, format, self._is_split)
            fn.ret_if(has_more == 0)
            partition = reader.at(fn).groups
            if self._is_split:
                count(fn, self._exchange_rows, partition.row_count)
            with fn.when(
                fn.bool(True) if self._is_split else self._table.at(fn).forgotten_groups > 0
            ):
                self._merge(fn, partition)
            with each_row(fn, partition.first, layout.size) as group, fn.when(group.load() != 0):
                fn.poll()
                emit(fn, self._results(fn, layout.load_all(group)))
            fn.ret(MORE)
        if not self._is_split:
            self.branch.forget(reader.memory, self._table.memory, self._pages.memory)
