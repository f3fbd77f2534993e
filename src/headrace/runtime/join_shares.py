"""Joins two inputs that are stored in shares by hash, a share at a time, from memory or disk.

A share whose build rows do not fit, as when one key has most of them, is joined a block of them at
a time, each with all of its probe rows. A bit for each of those says whether it has had a match.
"""

from __future__ import annotations

from enum import IntFlag

from headrace.jit import Array, Function, Int, Number, Pointer, Ref, Struct, routine
from headrace.runtime.join_table import JoinTable, build_alone
from headrace.runtime.memory import allocate_or_return, release, working_bytes
from headrace.runtime.pages import (
    PARTITIONS,
    Partition,
    Partitions,
    Rows,
    close_page,
    each_row_of,
    release_pages,
)
from headrace.runtime.records import Task
from headrace.runtime.scheduler import poll
from headrace.runtime.spill import Reader, RowFormat, bytes_of, copy_row, read_page

_REHASH = 0x9E3779B97F4A7C15
_TABLE_GROWTH = 3  # Building needs the pages, a copy of their rows and a directory.


class Sharing(IntFlag):
    DEALT = 1  # Share `s` is for task `s` modulo the DOP. Otherwise each task joins them all.
    BORROWED = 2  # Other tasks read the same build rows.
    REHASHED = 4  # The shares were cut by the bits of the hash that a table would use.


def rehashed(digest: Int) -> Int:
    return digest * _REHASH


class ShareReader(Struct):
    finished = Number()
    build = Ref(lambda: Partition)  # The present share, or null between shares.
    probe = Ref(lambda: Partition)
    build_pages = Reader.embedded()
    probe_pages = Reader.embedded()
    is_last_block = Number()
    probe_row = Number()  # Counts through the share, for each block.
    match_array = Pointer()  # Null if the share is one block.
    table = JoinTable.embedded()

    @property
    def matches(self) -> Array:
        return Array(self.match_array, (self.probe.row_count >> 6) + 1)


def _leave_share(fn: Function, task: Task, reader: ShareReader, sharing: Int) -> None:
    release_pages(fn, task.query, reader.build_pages.loaded)
    with fn.when((sharing & Sharing.BORROWED) == 0):
        release_pages(fn, task.query, reader.build.first)
    release_pages(fn, task.query, reader.probe.first)
    release(fn, task.query, reader.match_array)
    reader.build_pages.loaded = reader.match_array = reader.build = None


def _read_block(
    fn: Function, task: Task, reader: ShareReader, format: RowFormat, sharing: Int
) -> None:
    rows = Rows(fn.buffer(Rows.SIZE))
    rows.memory.clear(Rows.SIZE)
    room = fn.counter(working_bytes(task).quotient(_TABLE_GROWTH) + 1)
    with fn.loop() as pages:
        listed = reader.build_pages.following
        pages.leave_if(listed.is_null() | (room.value <= 0))
        room.value -= (listed.end - listed.start) + listed.strings.size
        page = read_page(fn, task, reader.build_pages, format)
        poll(fn, task)
        with each_row_of(fn, page, format.row_size) as row:
            copy = copy_row(fn, task, rows, row, format)
            fn.ret_if(copy.is_null())
            with fn.when((sharing & Sharing.REHASHED) != 0):
                copy.spanning(8).store(rehashed(row.load()))
    block = reader.table.pages.partitions[0]
    block.row_count = close_page(fn, rows).quotient(format.row_size)
    block.first = rows.first


@routine
def next_block(
    fn: Function,
    task: Task,
    reader: ShareReader,
    builds: Partitions,
    probes: Partitions,
    format: RowFormat,
    sharing: Int,
) -> Int:
    """Build the next table, and go to the first of its probe rows. Gives 0 if there is none."""
    with fn.when(reader.is_last_block != 0):
        _leave_share(fn, task, reader, sharing)
    with fn.loop() as search:
        search.leave_if(~reader.build.is_null())
        dealt = reader.finished * task.branch.task_count + task.index
        number = ((sharing & Sharing.DEALT) != 0).select(dealt, reader.finished)
        fn.ret_if(number >= PARTITIONS)
        reader.finished += 1
        build, probe = builds.partitions[number], probes.partitions[number]
        is_borrowed = (sharing & Sharing.BORROWED) != 0
        with fn.when(is_borrowed.select(fn.int(0), build.row_count) + probe.row_count > 0):
            reader.build, reader.probe = build, probe
            reader.build_pages.start_at(build.first)
    build, block = reader.build, reader.table.pages.partitions[0]
    is_ready = (builds.has_spilled == 0) & (sharing <= Sharing.DEALT) & reader.match_array.is_null()
    with fn.when(is_ready & (bytes_of(fn, build.first) * 2 <= working_bytes(task))):
        block.first, block.row_count = build.first, build.row_count
        build.first = reader.build_pages.following = None
    with fn.otherwise():
        _read_block(fn, task, reader, format, sharing)
    reader.is_last_block = reader.build_pages.following.is_null().unsigned()
    with fn.when((reader.is_last_block == 0) & reader.match_array.is_null()):
        size = ((reader.probe.row_count >> 6) + 1) * 8
        reader.match_array = allocate_or_return(fn, task, size)
        reader.matches.start.clear(size)
    build_alone(fn, task, reader.table, format.row_size - 8)
    reader.probe_pages.start_at(reader.probe.first)
    reader.probe_row = 0
    return fn.int(1)
