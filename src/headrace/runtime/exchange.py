"""Exchanges that stream: packets pass by reference through bounded queues.

Each producer has a lane to each consumer. A producer fills a packet of its own for each lane,
queues it when it is full, and waits (CXPACKET) while the lane is. A consumer takes from any of
its lanes, or, to merge, from the one whose packet it has used up.

Merges can wait for each other in a cycle. When every task of a query is waiting, the producers of
each exchange that has a starving consumer queue one packet more than their lanes hold, and hand
over the rows that they were keeping back. So no plan can deadlock, and none overflows needlessly.
If memory is short, a packet that overflows is spilled.

The root's rows leave the same way, with the thread that called the query as their consumer.
"""

from __future__ import annotations

from collections.abc import Callable

from headrace.jit import (
    Bool,
    Function,
    Int,
    Number,
    Pointer,
    Ptr,
    Ref,
    Struct,
    StructArray,
    routine,
)
from headrace.runtime.memory import allocate_or_return, spare_bytes
from headrace.runtime.pages import Page, Rows, add_page_up_to, close_page, release_pages
from headrace.runtime.records import ANY_TASK, Condition, Query, Task, WaitType
from headrace.runtime.row_order import RowOrder, compare_rows
from headrace.runtime.scheduler import holding, is_stopped, notify, wait_until, wake_caller
from headrace.runtime.spill import RowFormat, load_page, spill_rows


class Lane(Struct):
    first = Ref(lambda: Page)
    last = Ref(lambda: Page)
    packets = Number()
    finished = Number()
    has_room = Condition.embedded()


class Port(Struct):
    producers = Number()
    consumers = Number()
    lane_capacity = Number()
    packet_bytes = Number()
    to_caller = Number()
    producer_branch = Number()
    consumer_branch = Number()
    starving = Number()  # The consumers that are waiting for a packet.
    format = Ref(lambda: RowFormat)
    lane_array = Pointer()
    arrival_array = Pointer()

    def lane(self, producer: Int | int, consumer: Int | int) -> Lane:
        lanes = StructArray(Lane, self.lane_array, self.producers * self.consumers)
        return lanes[self.producers * consumer + producer]

    def consumer_of(self, task: Task) -> Int:
        """Under demand routing there is one, and all the tasks take from its lanes."""
        return task.index.min(self.consumers - 1)

    def arrivals(self, consumer: Int) -> Condition:
        return StructArray(Condition, self.arrival_array, self.consumers)[consumer]


class Sender(Struct):
    """A producer's side of an exchange."""

    outbox_array = Pointer()
    next_consumer = Number()

    def outboxes(self, port: Port) -> StructArray[Rows]:
        return StructArray(Rows, self.outbox_array, port.consumers)


@routine
def open_sender(fn: Function, task: Task, port: Port, sender: Sender, format: RowFormat) -> None:
    port.format = format
    size = port.consumers * Rows.SIZE
    outboxes = allocate_or_return(fn, task, size)
    outboxes.clear(size)
    sender.outbox_array = outboxes
    sender.next_consumer = task.index.remainder(port.consumers)


def _announce(fn: Function, task: Task, port: Port, consumer: Int) -> None:
    with fn.when(port.to_caller != 0):
        wake_caller(fn, task.query)
    with fn.otherwise():
        notify(fn, task.dispatcher, port.arrivals(consumer))


@routine
def _queue(fn: Function, lane: Lane, outbox: Rows) -> None:
    packet = outbox.first
    with fn.when(~packet.is_null()):
        close_page(fn, outbox)
        outbox.forget_pages()
        with fn.when(lane.first.is_null()):
            lane.first = packet
        with fn.otherwise():
            lane.last.next = packet
        lane.last = packet
        lane.packets += 1


def _await_room(fn: Function, task: Task, port: Port, sender: Sender, consumer: Int) -> None:
    lane, query = port.lane(task.index, consumer), task.query
    stalls = query.stalls

    def has_room() -> Bool:
        return lane.packets < port.lane_capacity

    def may_go_on() -> Bool:
        return has_room() | ((query.stalls != stalls) & (port.starving > 0))

    wait_type = (port.to_caller != 0).select(fn.int(WaitType.ASYNC_NETWORK_IO), WaitType.CXPACKET)
    wait_until(fn, task, lane.has_room, wait_type, may_go_on, port.consumer_branch, consumer)
    with fn.when(~has_room() & ~is_stopped(task)):
        query.overflows += 1
        with fn.range(0, port.consumers) as other:
            with fn.when(port.lane(task.index, other).packets == 0):
                _queue(fn, port.lane(task.index, other), sender.outboxes(port)[other])
                _announce(fn, task, port, other)


@routine
def send(fn: Function, task: Task, port: Port, sender: Sender, consumer: Int, row_size: Int) -> Int:
    """Queue the full packet, if there is one, and start the next. Gives 0 if stopped."""
    outbox = sender.outboxes(port)[consumer]
    overflows = port.lane(task.index, consumer).address_of("packets").peek() >= port.lane_capacity
    with fn.when(overflows & (spare_bytes(task) < 0)):
        fn.ret_if(spill_rows(fn, task, outbox, port.format) == 0)
    with fn.when(~outbox.first.is_null()), holding(fn, task.dispatcher.lock):
        _queue(fn, port.lane(task.index, consumer), outbox)
        _announce(fn, task, port, consumer)
        _await_room(fn, task, port, sender, consumer)
    fn.ret_if(is_stopped(task))
    outbox.page_bytes = outbox.page_bytes.max(port.packet_bytes >> 3)
    return add_page_up_to(fn, task, outbox, row_size, port.packet_bytes)


@routine
def close_sender(fn: Function, task: Task, port: Port, sender: Sender) -> None:
    with holding(fn, task.dispatcher.lock), fn.range(0, port.consumers) as consumer:
        lane = port.lane(task.index, consumer)
        _queue(fn, lane, sender.outboxes(port)[consumer])
        lane.finished = 1
        # The caller is woken when the last task ends.
        notify(fn, task.dispatcher, port.arrivals(consumer))


@routine
def _take(fn: Function, task: Task, lane: Lane) -> Page:
    packet = lane.first
    with fn.when(~packet.is_null()):
        lane.first = packet.next
        packet.next = None
        lane.packets -= 1
        notify(fn, task.dispatcher, lane.has_room)
    return packet


@routine
def _resident(fn: Function, task: Task, port: Port, packet: Page) -> Page:
    fn.ret_if(packet.is_null())
    fn.ret_if(~packet.is_stub, packet.ptr)
    return load_page(fn, task, packet, port.format)


def _await_packet(
    fn: Function, task: Task, port: Port, is_ready: Callable[[], Bool], producer: Int | int
) -> None:
    arrivals = port.arrivals(port.consumer_of(task))
    port.starving += 1
    wait_until(fn, task, arrivals, WaitType.CXCONSUMER, is_ready, port.producer_branch, producer)
    port.starving -= 1


class Receiver(Struct):
    """A consumer's side of an exchange. `packet` stays alive until the next is asked for."""

    packet = Ref(lambda: Page)
    next_producer = Number()
    row = Pointer()


@routine
def receive(fn: Function, task: Task, port: Port, receiver: Receiver) -> Page:
    """The next packet from any producer; null after the last, or if stopped."""
    release_pages(fn, task.query, receiver.packet)
    receiver.packet = None

    def has_packet_or_ended() -> Int:
        unfinished = fn.counter()
        with fn.block() as search, fn.range(0, port.producers):
            producer = receiver.next_producer
            receiver.next_producer = (producer + 1).remainder(port.producers)
            lane = port.lane(producer, port.consumer_of(task))
            receiver.packet = _take(fn, task, lane)
            search.leave_if(~receiver.packet.is_null())
            unfinished.value += 1 - lane.finished
        return ~receiver.packet.is_null() | (unfinished.value == 0)

    with holding(fn, task.dispatcher.lock):
        _await_packet(fn, task, port, has_packet_or_ended, ANY_TASK)
    receiver.packet = _resident(fn, task, port, receiver.packet)
    return receiver.packet


@routine
def receive_row(fn: Function, task: Task, port: Port, receiver: Receiver, row_size: Int) -> Ptr:
    """The next row from any producer, alive until the next call; null after the last."""
    with fn.when(~receiver.packet.is_null()):
        receiver.row += row_size
        fn.ret_if(~(receiver.row == receiver.packet.end), receiver.row)
    fn.ret_if(receive(fn, task, port, receiver).is_null())
    receiver.row = receiver.packet.start
    return receiver.row


class _Stream(Struct):
    """One producer's rows, as a merge reads them."""

    row = Pointer()
    packet = Ref(lambda: Page)
    producer = Number()


class Merger(Struct):
    """A binary heap of the unfinished streams, with the one whose row comes first on top."""

    heap_array = Pointer()
    stream_count = Number()

    @property
    def heap(self) -> StructArray[_Stream]:
        return StructArray(_Stream, self.heap_array, self.stream_count)


@routine
def _refill(fn: Function, task: Task, port: Port, stream: _Stream) -> Int:
    """Move a stream to its next packet. Gives 0 if it has none."""
    release_pages(fn, task.query, stream.packet)
    lane = port.lane(stream.producer, task.index)
    with holding(fn, task.dispatcher.lock):
        _await_packet(
            fn, task, port, lambda: (lane.packets > 0) | (lane.finished != 0), stream.producer
        )
        stream.packet = _take(fn, task, lane)
    stream.packet = _resident(fn, task, port, stream.packet)
    stream.row = stream.packet.start
    return (~stream.packet.is_null()).unsigned()


@routine
def _sift_down(fn: Function, merger: Merger, start: Int, order: RowOrder) -> None:
    heap, count = merger.heap, merger.stream_count
    position = fn.counter(start)
    moving = fn.buffer(_Stream.SIZE)
    with fn.loop() as loop:
        parent = heap[position.value]
        child = fn.counter(position.value * 2 + 1)
        loop.leave_if(child.value >= count)
        with fn.when(child.value + 1 < count):
            sign = compare_rows(fn, order, 0, heap[child.value + 1].row, heap[child.value].row)
            child.value += (sign < 0).unsigned()
        least = heap[child.value]
        loop.leave_if(compare_rows(fn, order, 0, least.row, parent.row) >= 0)
        moving.copy_from(parent.memory, _Stream.SIZE)
        parent.memory.copy_from(least.memory, _Stream.SIZE)
        least.memory.copy_from(moving, _Stream.SIZE)
        position.value = child.value


def _open_merger(fn: Function, task: Task, port: Port, merger: Merger, order: RowOrder) -> None:
    merger.heap_array = allocate_or_return(fn, task, port.producers * _Stream.SIZE)
    with fn.range(0, port.producers) as producer:
        merger.stream_count += 1
        stream = merger.heap[merger.stream_count - 1]
        stream.packet = None
        stream.producer = producer
        merger.stream_count -= 1 - _refill(fn, task, port, stream)
    with fn.range(0, merger.stream_count) as step:
        _sift_down(fn, merger, merger.stream_count - 1 - step, order)


@routine
def merge_next(
    fn: Function, task: Task, port: Port, merger: Merger, row_size: Int, order: RowOrder
) -> Ptr:
    """The next row in order, alive until the next call; null after the last."""
    with fn.when(merger.heap_array.is_null(), unlikely=True):
        _open_merger(fn, task, port, merger, order)
    with fn.otherwise():
        fn.ret_if(merger.stream_count == 0)
        top = merger.heap[0]
        top.row += row_size
        with fn.when(top.row == top.packet.end, unlikely=True):
            with fn.when(_refill(fn, task, port, top) == 0):
                top.memory.copy_from(merger.heap[merger.stream_count - 1].memory, _Stream.SIZE)
                merger.stream_count -= 1
        fn.ret_if(merger.stream_count == 0)
        _sift_down(fn, merger, 0, order)
    fn.ret_if(merger.stream_count == 0)
    return merger.heap[0].row


@routine
def collect(fn: Function, query: Query, port: Port) -> Page:
    """For the caller: all the packets that are queued, as a list."""
    lane = port.lane(0, 0)
    with holding(fn, query.dispatcher.lock):
        packets = lane.first
        lane.first = None
        lane.packets = 0
        notify(fn, query.dispatcher, lane.has_room)
    return packets
