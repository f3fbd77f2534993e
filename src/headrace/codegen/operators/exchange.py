"""Exchanges that stream rows. Joins and aggregates move their own pages instead."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.operators.base import (
    Consumer,
    Cursor,
    Translation,
    Translator,
    pulled,
    translates,
)
from headrace.codegen.ordering import rank_among, row_order_of
from headrace.codegen.rows import Row
from headrace.codegen.storing import Storage
from headrace.codegen.values.comparing import hash_values
from headrace.codegen.values.value import SqlValue
from headrace.jit import Int, Ptr
from headrace.plan import physical
from headrace.plan.physical import Routing
from headrace.runtime import exchange
from headrace.runtime.exchange import Lane, Merger, Port, Receiver, Sender
from headrace.runtime.pages import (
    PartitionedRows,
    Partitions,
    await_partitions,
    each_row_of,
    hand_over,
)
from headrace.runtime.program import Context
from headrace.runtime.records import MORE, Condition
from headrace.runtime.scheduler import start_branch
from headrace.runtime.spill import Reader

_OUTBOX_PAGES = 8  # What a producer's packets being filled may take together.
_TINY_PACKET = 128
_LANE_CAPACITY = 4
_MERGED_ROWS_PER_STEP = 4096


class Outlet:
    """The producers' half of an exchange. With no `consumer`, the rows go to the caller."""

    def __init__(
        self,
        producer: BranchBuilder,
        consumer: BranchBuilder | None,
        storage: Storage,
        on_demand: bool = False,
    ) -> None:
        self._storage, self.layout = storage, storage.layout
        self.port = port_state = producer.program.state(Port)
        self._branch = producer
        self._sender = producer.state(Sender)
        producer_number, consumer_number = producer.number, consumer and consumer.number

        def set_up(context: Context) -> None:
            port = port_state.host(context)
            port.to_caller = consumer_number is None
            port.producers = context.task_counts[producer_number]
            port.consumers = context.task_counts[consumer_number or 0]
            port.producer_branch, port.consumer_branch = producer_number, consumer_number or 0
            port.lane_capacity = _LANE_CAPACITY
            port.packet_bytes = (
                context.page_bytes * max(4 * _OUTBOX_PAGES // port.consumers, 1) // 4
            )
            if context.has_tiny_queues and not port.to_caller:
                port.lane_capacity, port.packet_bytes = 1, _TINY_PACKET
            if on_demand:
                port.consumers, port.packet_bytes = 1, 0  # One queue for all, of single rows.
            lane_bytes = port.producers * port.consumers * Lane.SIZE
            queues = ctypes.create_string_buffer(lane_bytes + port.consumers * Condition.SIZE)
            context.pinned[port_state] = queues
            port.lane_array = ctypes.addressof(queues)
            port.arrival_array = port.lane_array + lane_bytes

        producer.program.setups.append(set_up)

    def open(self) -> None:
        with self._branch.chore() as fn:
            format = self._storage.format(fn)
            exchange.open_sender(fn, fn.task, self.port.at(fn), self._sender.at(fn), format)

    def consumer_count(self, fn: TaskFunction) -> Int:
        return fn.once((self, "consumers"), lambda: self.port.at(fn).consumers)

    def next_in_turn(self, fn: TaskFunction) -> Int:
        sender = self._sender.at(fn)
        consumer = sender.next_consumer
        sender.next_consumer = (consumer + 1 < self.consumer_count(fn)).select(consumer + 1, 0)
        return consumer

    def send(self, fn: TaskFunction, values: Sequence[SqlValue], consumer: Int | int = 0) -> None:
        port, size = self.port.at(fn), self.layout.size
        outbox = fn.once(self, lambda: self._sender.at(fn).outboxes(port))[consumer]
        self._storage.append(
            fn,
            outbox,
            values,
            lambda: exchange.send(fn, fn.task, port, self._sender.at(fn), consumer, size),
        )

    def close(self) -> None:
        with self._branch.chore() as fn:
            exchange.close_sender(fn, fn.task, self.port.at(fn), self._sender.at(fn))


def range_of(fn: TaskFunction, node: physical.Exchange, row: Row, consumers: Int | int) -> Int:
    values = [row[key.column] for key in node.range_keys]
    descending = [key.descending for key in node.range_keys]
    rank = rank_among(fn, values, node.splits, descending, counts_ties=True)
    return (rank * consumers).quotient(len(node.splits) + 1)


@translates(physical.Exchange)
def _exchange(
    node: physical.Exchange, branch: BranchBuilder, translation: Translation
) -> Translator[Any]:
    kind = SortedBroadcast if node.routing is Routing.BROADCAST else Exchange
    return kind(node, branch, translation)


class Exchange(Translator[physical.Exchange]):
    def __init__(
        self, node: physical.Exchange, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = source = translation.translate_producer(node, branch)
        self._sent = list(dict.fromkeys([*node.columns, *(key.column for key in node.order)]))
        storage = self._storage(source.shapes_of(self._sent))
        self._outlet = Outlet(source.branch, branch, storage, node.routing is Routing.DEMAND)
        # The packets of a lone producer are in order as they come.
        self._merges = bool(node.order) and source.branch.is_parallel
        self._describe(source.shapes, source.max_rows)

    def _route(self, fn: TaskFunction, row: Row) -> Int | int:
        node, outlet = self.node, self._outlet
        match node.routing:
            case Routing.HASH:
                # Not the top bits, or each consumer would fill only a part of its hash table.
                digest = hash_values([row[key] for key in node.keys])
                return (((digest >> 8) & 0xFFFF) * outlet.consumer_count(fn)) >> 16
            case Routing.ROUND_ROBIN:
                return outlet.next_in_turn(fn)
            case Routing.RANGE:
                return range_of(fn, node, row, outlet.consumer_count(fn))
        return 0

    def _start_producers(self) -> None:
        outlet = self._outlet
        outlet.open()
        self._source.produce(
            lambda fn, row: outlet.send(fn, [row[c] for c in self._sent], self._route(fn, row))
        )
        outlet.close()
        with self.branch.chore() as fn:
            start_branch(fn, fn.query, self._source.branch.number)

    def _open(self) -> Cursor:
        self._start_producers()
        layout, port = self._outlet.layout, self._outlet.port
        if self._merges:
            merger = self.branch.state(Merger)

            def advance(fn: TaskFunction) -> Ptr:
                order = row_order_of(fn, layout, self._sent, self.node.order)
                return exchange.merge_next(
                    fn, fn.task, port.at(fn), merger.at(fn), layout.size, order
                )
        else:
            receiver = self.branch.state(Receiver)

            def advance(fn: TaskFunction) -> Ptr:
                return exchange.receive_row(fn, fn.task, port.at(fn), receiver.at(fn), layout.size)

        return Cursor(lambda fn, on_end: pulled(advance(fn), on_end, layout, self._sent))

    def _produce(self, emit: Consumer) -> None:
        if self._merges:
            self._merge(emit)
            return
        self._start_producers()
        layout, receiver = self._outlet.layout, self.branch.state(Receiver)
        with self.branch.pipeline() as fn:
            packet = exchange.receive(fn, fn.task, self._outlet.port.at(fn), receiver.at(fn))
            fn.ret_if(packet.is_null())
            with each_row_of(fn, packet, layout.size) as row:
                fn.poll()
                emit(fn, layout.load_row(row, self._sent))
            fn.ret(MORE)

    def _merge(self, emit: Consumer) -> None:
        cursor = self._open()
        with self.branch.pipeline() as fn, fn.block() as rows:
            with fn.range(0, _MERGED_ROWS_PER_STEP):
                row = cursor.pull(fn, rows)
                fn.poll()
                emit(fn, row)
            fn.ret(MORE)


class SortedBroadcast(Translator[physical.Exchange]):
    """For a merge join: one producer stores its rows, and every consumer reads those pages."""

    def __init__(
        self, node: physical.Exchange, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = source = translation.translate_producer(node, branch)
        assert not source.branch.is_parallel
        self._describe(source.shapes, source.max_rows)

    def _open(self) -> Cursor:
        storage, producer = self._storage(self.shapes.values()), self._source.branch
        own, shared = producer.state(PartitionedRows), self.program.state(Partitions)
        reader = self.branch.state(Reader)

        def store(fn: TaskFunction, row: Row) -> None:
            storage.append(fn, own.at(fn).partitions[0], self._output(row).values())

        self._source.produce(store)
        with producer.chore() as fn:
            hand_over(fn, fn.task, own.at(fn), shared.at(fn), storage.size)
        with self.branch.chore() as fn:
            await_producers(fn, shared.at(fn), producer)
            reader.at(fn).start_at(shared.at(fn).partitions[0].first)
        return Cursor(self._puller(storage, reader))

    def _produce(self, emit: Consumer) -> None:
        raise AssertionError("only a join's build input is broadcast")


def await_producers(fn: TaskFunction, pages: Partitions, producer: BranchBuilder) -> None:
    """Start a branch that hands its pages over whole, and wait until it has."""
    start_branch(fn, fn.query, producer.number)
    fn.ret_if(await_partitions(fn, fn.task, pages, producer.number) == 0)
