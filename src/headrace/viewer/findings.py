"""Why a query is slow, or no faster: each rule reads a plan's counters and says what it sees."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from headrace.viewer.model import Operator, Statement

_MANY_ROWS = 10_000  # With fewer, how they are shared hardly matters,
_NOTABLE_SHARE = 0.05  # nor does it for less than this share of a plan's largest count.
_BUSIEST_OVER_EVEN = 1.3
_BUSIEST_OVER_LEAST = 2.5
_SERIAL_SHARE = 0.25
_READER_SHARE = 0.3
_NOTABLE_MILLISECONDS = 20
_BAD_FACTOR = 10
_BAD_ROWS = 1_000
_USEFUL_SHARE = 0.1
_MANY_CALLS = 1_000
_MOST_OF_A_KIND = 3
_NOT_ESTIMATED = ("Partial Aggregate", "Batch Hash Table Build")

_SERIAL_REASONS = {
    "MaxDOPSetToOne": ("MAXDOP is 1.", "Raise it, in the OPTION clause or the setting."),
    "EstimatedDOPIsOne": (
        "There is one scheduler, or too few workers were free.",
        "Give the engine more schedulers or worker threads.",
    ),
    "CouldNotGenerateValidParallelPlan": (
        "Something in the query must run on one thread.",
        "Store that part in a #temp table first, so that the rest can run in parallel.",
    ),
    "TSQLUserDefinedFunctionsNotParallelizable": (
        "It calls a scalar function that was not inlined.",
        "Write the function's body into the query, or as an inline table function.",
    ),
}


@dataclass(frozen=True)
class Finding:
    """`kind` names the rule. `operator` is a place among the plan's operators, root first."""

    kind: str
    title: str
    evidence: str
    remedy: str
    operator: int | None = None

    def __str__(self) -> str:
        return f"{self.title}\n  {self.evidence}\n  {self.remedy}"


def findings_of(statement: Statement) -> list[Finding]:
    plan = _Plan(statement)
    rules = (_spills, _skew, _idle_threads, _serial_zones, _python_functions, _slow_reader)
    more = (_lowered_dop, _bad_estimates, _useless_bitmaps, _serial_plan, _local_plan)
    return [each for rule in (*rules, *more) for each in list(rule(plan))[:_MOST_OF_A_KIND]]


class _Plan:
    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.by_rows = sorted(statement.operators, key=lambda operator: -operator.rows)
        self.inputs: defaultdict[int | None, list[Operator]] = defaultdict(list)
        self.branches: defaultdict[int, list[Operator]] = defaultdict(list)
        self.may_stop_early: set[int] = set()
        for operator in statement.operators:
            self.inputs[operator.parent].append(operator)
            self.branches[operator.branch].append(operator)
            parent = None if operator.parent is None else statement.operators[operator.parent]
            is_limited = parent and (parent.physical == "Top" or parent.id in self.may_stop_early)
            if parent and is_limited and parent.physical != "Sort":  # That reads all its input.
                self.may_stop_early.add(operator.id)

    def is_shared_work(self, operator: Operator) -> bool:
        is_notable = operator.rows >= max(_MANY_ROWS, _NOTABLE_SHARE * self.by_rows[0].rows)
        is_copy = operator.routing == "Broadcast" or operator.is_repeated
        return is_notable and len(operator.threads) > 1 and not is_copy


def _percent(part: float, whole: float) -> str:
    return f"{min(part / whole, 1):.0%}"


def _spills(plan: _Plan) -> Iterator[Finding]:
    spilled = [operator for operator in plan.statement.operators if operator.has_spilled]
    more = "Raise max_memory" if plan.statement.is_own else "Give the query more memory"
    for operator in sorted(spilled, key=lambda operator: -(operator.spilled_bytes or 0)):
        written = f"{size / 2**20:,.1f} MB" if (size := operator.spilled_bytes) else "rows"
        yield Finding(
            "spill",
            f"{operator.name} spilled to disk",
            f"It ran short of memory, and wrote {written} to a temporary file.",
            f"{more}, or pass it fewer rows or columns.",
            operator.id,
        )


def _is_uneven(rows: Collection[float]) -> bool:
    is_busy = max(rows) * len(rows) >= _BUSIEST_OVER_EVEN * sum(rows)
    return is_busy and max(rows) >= _BUSIEST_OVER_LEAST * min(rows) and sum(rows) >= _MANY_ROWS


def _uneven_shares(operator: Operator) -> dict[str, float]:
    """A transfer routes rows among nodes, and any other exchange among the threads of one."""
    groups: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for thread in operator.threads:
        if operator.is_between_nodes:
            groups[0][f"cluster node {thread.node}"] += thread.rows
        else:
            group = thread.node if operator.is_exchange else 0
            groups[group][f"thread {thread.name}"] += thread.rows
    uneven = (shares for shares in groups.values() if _is_uneven(shares.values()))
    return max(uneven, key=lambda shares: sum(shares.values()), default={})


def _skew(plan: _Plan) -> Iterator[Finding]:
    """Where it starts. A scan's threads take rows as they have time, which is no skew here."""
    uneven: set[int] = set()  # These operators, or one below them in their branch.
    origins = []
    for operator in reversed(plan.statement.operators):
        inputs = plan.inputs[operator.id]
        if not operator.is_exchange and any(each.id in uneven for each in inputs):
            uneven.add(operator.id)
        elif plan.is_shared_work(operator):
            shares = _uneven_shares(operator)
            if shares or _is_uneven([thread.rows for thread in operator.threads]):
                uneven.add(operator.id)
            if shares and (inputs or not plan.statement.is_own):
                origins.append((operator, shares))
    for operator, shares in sorted(origins, key=lambda origin: -origin[0].rows):
        least, *_, most = sorted(shares, key=shares.__getitem__)
        rows = sum(shares.values())
        evidence = (
            f"{most.capitalize()} has {shares[most]:,.0f} of {rows:,.0f} rows "
            f"({_percent(shares[most], rows)}, where an even share is "
            f"{_percent(1, len(shares))}), and {least} has {shares[least]:,.0f}."
        )
        remedy = "Spread the rows before it, or split the query by ranges of its input."
        if operator.keys:
            evidence += f" Rows are routed by {operator.keys}. {operator.common_key}".rstrip()
            remedy = "Handle the commonest key apart, or join or group on more columns."
        yield Finding("skew", f"Rows are skewed at {operator.name}", evidence, remedy, operator.id)


def _idle_threads(plan: _Plan) -> Iterator[Finding]:
    for operators in plan.branches.values():
        shared = list(filter(plan.is_shared_work, operators))
        if not shared:
            continue
        busiest = max(shared, key=lambda operator: operator.rows)
        numbers = {thread.name for thread in busiest.threads}
        idle = numbers - {t.name for each in shared for t in each.threads if t.rows}
        # A brief scan, of a table or of packets, may be over before a thread has had a turn.
        is_scan = plan.statement.is_own and any(
            each.is_between_nodes or not plan.inputs[each.id] for each in shared
        )
        longest = max(thread.cpu or 0 for each in shared for thread in each.threads)
        if idle and not (is_scan and longest < _NOTABLE_MILLISECONDS):
            working = len(numbers) - len(idle)
            fewer = "fewer nodes or threads" if plan.statement.nodes else f"MAXDOP {working}"
            yield Finding(
                "idle threads",
                f"{len(idle)} of {len(numbers)} threads got no rows at {busiest.name}",
                f"All {busiest.rows:,.0f} rows went through the other {working}.",
                f"Use {fewer}, or give it more keys, partitions or row groups to share.",
                busiest.id,
            )


def _serial_zones(plan: _Plan) -> Iterator[Finding]:
    """An operator's time takes in that of its inputs within the branch."""
    statement = plan.statement
    if not (statement.has_exchanges and statement.elapsed and (statement.dop or 1) > 1):
        return
    for operators in plan.branches.values():
        time = max((t.cpu or 0 for each in operators for t in each.threads), default=0)
        is_long = time >= max(_SERIAL_SHARE * statement.elapsed, _NOTABLE_MILLISECONDS)
        if is_long and not operators[0].is_parallel:
            working = [each for each in operators if not each.is_exchange] or operators
            busiest = max(reversed(working), key=lambda operator: operator.rows)
            names = dict.fromkeys(each.physical for each in working)
            yield Finding(
                "serial zone",
                f"A serial zone takes {_percent(time, statement.elapsed)} of the time",
                f"One thread ran {', '.join(names)} for {time:,.0f} of {statement.elapsed:,.0f} "
                f"ms, with {busiest.rows:,.0f} rows at {busiest.name}.",
                "Filter or aggregate before it. A window needs PARTITION BY to run in parallel.",
                busiest.id,
            )


def _python_functions(plan: _Plan) -> Iterator[Finding]:
    for function in sorted(plan.statement.python_functions, key=lambda each: -each.time):
        if function.calls >= _MANY_CALLS:
            yield Finding(
                "python",
                "A function runs in Python, on one thread at a time",
                f"{function.text[:200]} was called {function.calls:,} times, for "
                f"{function.time:,.0f} ms.",
                "Apply it after filtering or grouping, or store its result in a column.",
                function.operator,
            )


def _slow_reader(plan: _Plan) -> Iterator[Finding]:
    waited, elapsed = plan.statement.waits.get("ASYNC_NETWORK_IO", 0), plan.statement.elapsed
    if elapsed and waited >= max(_READER_SHARE * elapsed, _NOTABLE_MILLISECONDS):
        yield Finding(
            "slow reader",
            "The query waits for its reader",
            f"It spent {waited:,.0f} of {elapsed:,.0f} ms in ASYNC_NETWORK_IO, with rows ready.",
            "Return fewer rows, or take them in bulk. More threads will not help.",
            0,
        )


def _lowered_dop(plan: _Plan) -> Iterator[Finding]:
    statement = plan.statement
    dop, asked, schedulers = statement.dop, statement.asked_dop, statement.schedulers
    if not (dop and statement.has_exchanges and statement.is_actual and dop < (asked or 2)):
        return
    if dop == schedulers:
        cause, remedy = f"there are {dop} schedulers", "Start with more, if there are more CPUs."
    else:
        cause = "too few workers were free" if asked else "workers or memory were short"
        remedy = "Run fewer queries at once, or raise 'max worker threads'."
    wish = f"It asked for DOP {asked}" if asked else "The plan is parallel"
    yield Finding("lowered dop", f"The DOP was lowered to {dop}", f"{wish}, but {cause}.", remedy)


def _bad_estimates(plan: _Plan) -> Iterator[Finding]:
    """Only the lowest of a chain, as the rest follow from it."""
    wrong: set[int] = set()
    origins = []
    for operator in reversed(plan.statement.operators):
        rows, expected = operator.rows, operator.estimated_rows
        # These pass on fewer rows, or more, by design.
        is_exempt = (
            operator.is_exchange or operator.is_repeated or operator.logical in _NOT_ESTIMATED
        )
        is_cut = rows < expected and (operator.probes or operator.id in plan.may_stop_early)
        is_far = max(rows, expected) >= max(_BAD_FACTOR * min(rows, expected), _BAD_ROWS)
        if any(each.id in wrong for each in plan.inputs[operator.id]):
            wrong.add(operator.id)
        elif is_far and any(thread.has_run for thread in operator.threads) and not is_exempt:
            wrong.add(operator.id)
            origins += [] if is_cut else [operator]
    for operator in sorted(origins, key=lambda each: -abs(each.rows - each.estimated_rows)):
        yield Finding(
            "bad estimate",
            f"The estimate is far off at {operator.name}",
            f"It expected {operator.estimated_rows:,.0f} rows and gave {operator.rows:,.0f}. "
            "The choices above it rest on that.",
            "Compare plain columns with constants, or store this step in a #temp table.",
            operator.id,
        )


def _useless_bitmaps(plan: _Plan) -> Iterator[Finding]:
    """Without a count for each bitmap, only a scan that keeps nearly all it reads tells."""
    for operator in plan.by_rows:
        read = sum(thread.rows_read or 0 for thread in operator.threads)
        for probe in operator.probes:
            tested = read if probe.tested is None else probe.tested
            removed = max(read - operator.rows, 0) if probe.removed is None else probe.removed
            if tested >= _BAD_ROWS and removed < _USEFUL_SHARE * tested:
                bound = "at most " if probe.removed is None else ""
                yield Finding(
                    "useless bitmap",
                    f"{probe.bitmap} removes almost nothing at {operator.name}",
                    f"It removed {bound}{removed:,.0f} of the {tested:,.0f} rows that it tested.",
                    "Nearly every row has a match, so filter the join's other input if you can.",
                    operator.id,
                )


def _serial_plan(plan: _Plan) -> Iterator[Finding]:
    statement = plan.statement
    if statement.has_exchanges:
        return
    reason, cost, threshold = statement.serial_reason, statement.cost, statement.cost_threshold
    if reason:
        unknown = f"The reason given is {reason}.", "Remove what it names from the query."
        evidence, remedy = _SERIAL_REASONS.get(reason, unknown)
    else:
        if cost is not None and threshold is not None and cost <= threshold:
            evidence = f"Its cost, {cost:.3g}, is within the cost threshold of {threshold:g}."
        elif threshold is not None:
            evidence = "No parallel plan was estimated to be cheaper."
        else:
            evidence = "It is within the cost threshold, or no parallel plan was cheaper."
        remedy = "If it is slow, try OPTION (USE HINT('ENABLE_PARALLEL_PLAN_PREFERENCE'))."
    yield Finding("serial plan", "The plan is serial", evidence, remedy)


def _local_plan(plan: _Plan) -> Iterator[Finding]:
    if reason := plan.statement.local_reason:
        remedy = "Nodes take costly queries that read files, or the tables of a folder they share."
        yield Finding("local plan", "The statement is not run on the cluster", reason, remedy)
