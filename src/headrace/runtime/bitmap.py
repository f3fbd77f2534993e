"""Bitmaps of join keys: a bit for each value if the keys are dense, a Bloom filter otherwise.

A key is one word: the value of a lone number or time, or else a hash of the key's columns.
Tasks collect their keys in pages, and the last to finish makes the bitmap, when their range
and number are known.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from headrace.jit import Array, Bool, Function, Int, Number, Pointer, Ptr, Ref, Struct, routine
from headrace.runtime.memory import allocate_or_return
from headrace.runtime.pages import Page, Rows, close_page, release_pages
from headrace.runtime.records import Condition, Task, WaitType
from headrace.runtime.scheduler import holding, notify, wait_until
from headrace.runtime.spill import RowFormat, each_stored_row
from headrace.storage.packets import Packet
from headrace.storage.words import WORD_MAX, WORD_MIN, hash_words

_EXACT_BITS = 1 << 23  # Any range that this covers stays in the cache.
_EXACT_BITS_PER_KEY = 512  # A cache line.
_BLOOM_BITS_PER_KEY = 16
_LEAST_BLOOM_WORDS = 511


class Bitmap(Struct):
    ready = Number()
    low = Number()
    high = Number()
    bloom_shift = Number()  # Zero if the bitmap is exact.
    word_array = Pointer()
    word_count = Number()
    key_pages = Ref(lambda: Page)
    key_count = Number()
    finished_tasks = Number()
    completed = Condition.embedded()

    @property
    def words(self) -> Array:
        return Array(self.word_array, self.word_count)

    def is_ready(self) -> Bool:
        return self.address_of("ready").load_atomic() != 0


def bloom_bits(digest: Int) -> Int:
    """Four bits of one word, so that a test touches one cache line."""
    first, second, third, fourth = (1 << ((digest >> shift) & 63) for shift in (0, 6, 12, 18))
    return first | second | third | fourth


def bloom_contains(words: Array, shift: Int, key: Int) -> Bool:
    digest = hash_words(key)
    bits = bloom_bits(digest)
    return (words[digest >> shift] & bits) == bits


def exact_contains(words: Array, low: Int, size: Int, key: Int) -> Int:
    """0 or 1. Every key outside the range tests the bit just past it, which is clear."""
    offset = key - low
    bit = offset.below(size).select(offset, size)
    return (words[bit >> 6] >> (bit & 63)) & 1


@routine
def contains(fn: Function, bitmap: Bitmap, key: Int) -> Int:
    fn.ret_if(bitmap.key_count == 0)
    with fn.when(bitmap.bloom_shift != 0):
        fn.ret(bloom_contains(bitmap.words, bitmap.bloom_shift, key).unsigned())
    return exact_contains(bitmap.words, bitmap.low, bitmap.high - bitmap.low + 1, key)


@routine
def _choose_form(fn: Function, bitmap: Bitmap, memory: Int) -> None:
    """From the range and the number of its keys."""
    span = bitmap.high - bitmap.low
    most_bits = memory >> 1  # A sixteenth of it.
    is_exact = span.below((bitmap.key_count * _EXACT_BITS_PER_KEY).max(_EXACT_BITS).min(most_bits))
    bloom_size = (bitmap.key_count * _BLOOM_BITS_PER_KEY).min(most_bits >> 1)
    shift = (bloom_size >> 6).max(_LEAST_BLOOM_WORDS).leading_zeros()
    bitmap.bloom_shift = is_exact.select(fn.int(0), shift)
    bitmap.word_count = is_exact.select(((span + 1) >> 6) + 1, 1 << (64 - shift))


def _insert(
    fn: Function, bitmap: Bitmap, each_key: Callable[[], AbstractContextManager[Ptr]]
) -> None:
    words, low, shift = bitmap.words, bitmap.low, bitmap.bloom_shift
    with fn.when(shift == 0), each_key() as key:
        bit = key.load() - low
        words[bit >> 6] |= 1 << (bit & 63)
    with fn.otherwise(), each_key() as key:
        digest = hash_words(key.load())
        words[digest >> shift] |= bloom_bits(digest)


def _build(fn: Function, task: Task, bitmap: Bitmap, format: RowFormat) -> None:
    each_key = partial(each_stored_row, fn, task, bitmap.key_pages, format)
    least, greatest = fn.counter(WORD_MAX), fn.counter(WORD_MIN)
    with each_key() as key:
        least.value = least.value.min(key.load())
        greatest.value = greatest.value.max(key.load())
    bitmap.low, bitmap.high = least.value, greatest.value
    _choose_form(fn, bitmap, task.dispatcher.pool.limit)
    bitmap.word_array = allocate_or_return(fn, task, bitmap.word_count * 8)
    bitmap.words.start.clear(bitmap.word_count * 8)
    _insert(fn, bitmap, each_key)


@routine
def _insert_words(fn: Function, bitmap: Bitmap, keys: Ptr, count: Int) -> None:
    @contextmanager
    def each_key() -> Iterator[Ptr]:
        with fn.range(0, count) as index:
            yield Array(keys, count).address(index)

    _insert(fn, bitmap, each_key)


class ReceivedBitmap:
    """Made of the keys that other stages sent, for any number of executions to probe."""

    def __init__(self, keys: Sequence[Packet], memory: int) -> None:
        import pyarrow as pa

        self.record = record = Bitmap.new(
            ready=1,
            low=min((int(packet.facts(0).low or 0) for packet in keys), default=0),
            high=max((int(packet.facts(0).high or 0) for packet in keys), default=0),
            key_count=sum(packet.row_count for packet in keys),
        )
        _choose_form.run_briefly(ctypes.addressof(record), min(memory, WORD_MAX))
        self._words = pa.allocate_buffer(record.word_count * 8)
        record.word_array = self._words.address
        ctypes.memset(record.word_array, 0, self._words.size)
        for packet in keys:
            words = packet.arrays[0].cast(pa.int64())
            _insert_words.run(ctypes.addressof(record), words.buffers()[1].address, len(words))


@routine
def finish_bitmap(fn: Function, task: Task, bitmap: Bitmap, keys: Rows, format: RowFormat) -> None:
    with holding(fn, task.dispatcher.lock):
        with fn.when(~keys.first.is_null()):
            bitmap.key_count += close_page(fn, keys) >> 3
            keys.last.next = bitmap.key_pages
            bitmap.key_pages = keys.first
        bitmap.finished_tasks += 1
        is_last = bitmap.finished_tasks == task.branch.task_count
    with fn.when(is_last):
        _build(fn, task, bitmap, format)
        release_pages(fn, task.query, bitmap.key_pages)
        with holding(fn, task.dispatcher.lock):
            bitmap.address_of("ready").store_atomic(1)
            notify(fn, task.dispatcher, bitmap.completed)


@routine
def await_bitmap(fn: Function, task: Task, bitmap: Bitmap) -> None:
    with holding(fn, task.dispatcher.lock):
        wait_until(fn, task, bitmap.completed, WaitType.CXSYNC_CONSUMER, bitmap.is_ready)
