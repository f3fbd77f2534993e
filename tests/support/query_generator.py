"""Random tables, and random queries over them, written in T-SQL or in DuckDB's dialect.

The same seed gives the same query in both. DuckDB gets its strings in lower case and without
trailing spaces, and no query does anything with a string that would tell the difference.
"""

import random
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa

INT, DECIMAL, TEXT = "int", "decimal", "text"
COLUMNS = {"id": INT, "k": INT, "n": INT, "v": INT, "d": DECIMAL, "s": TEXT}
TABLE_ROWS = {"t0": 0, "t1": 1, "t2": 5, "t3": 9, "t4": 14, "t5": 30}
LARGE_TABLE, LARGE_ROWS = "t6", 2_500
WORDS = ["a", "A", "a ", "b", "B  ", "ab", "Ab", "", "longer than twelve", "Longer than TWELVE "]
COMPARISONS = ["=", "=", "=", "<>", "<", "<=", ">", ">="]
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int32(), nullable=False),
        pa.field("k", pa.int32()),
        pa.field("n", pa.int32(), nullable=False),
        pa.field("v", pa.int32()),
        pa.field("d", pa.decimal128(6, 2)),
        pa.field("s", pa.string()),
    ]
)


def canonical(value):
    return value.rstrip(" ").lower() if isinstance(value, str) else value


def make_tables(seed):
    """`id` is unique, `k` is skewed, and all but `id` and `n` have NULLs."""
    rng = random.Random(seed)

    def sometimes(value):
        return None if rng.random() < 0.15 else value

    def row(number):
        return {
            "id": number,
            "k": sometimes(min(int(rng.expovariate(0.5)), 9)),
            "n": rng.randrange(6),
            "v": sometimes(rng.randrange(-3, 8)),
            "d": sometimes(Decimal(rng.randrange(-4, 12)) / 2),
            "s": sometimes(rng.choice(WORDS)),
        }

    sizes = {**TABLE_ROWS, LARGE_TABLE: LARGE_ROWS}
    return {
        name: pa.Table.from_pylist([row(number) for number in range(size)], SCHEMA)
        for name, size in sizes.items()
    }


def with_canonical_strings(table):
    strings = pa.array(map(canonical, table["s"].to_pylist()), pa.string())
    return table.set_column(SCHEMA.get_field_index("s"), "s", strings)


@dataclass(frozen=True)
class Scope:
    """The columns of a query, and those of the queries around it, each with its type."""

    own: tuple = ()
    outer: tuple = ()
    depth: int = 0

    def inside(self):
        return Scope((), self.own + self.outer, self.depth + 1)

    def having(self, columns):
        return Scope(tuple(columns), self.outer, self.depth)


class Generator:
    def __init__(self, seed, tsql):
        self.rng = random.Random(seed)
        self.tsql = tsql
        self.aliases = 0
        self.tables_left = self.rng.choice([3, 4, 5, 6, 7])

    def statement(self):
        """A query, and whether its rows have an order."""
        types = self.types()
        text = self.query(Scope(), types)
        if self.chance(0.7):
            return text, False
        return f"SELECT * FROM ({text}) AS q ORDER BY {self.order(range(len(types)))}", True

    def chance(self, probability):
        return self.rng.random() < probability

    def any_type(self):
        return self.rng.choice([INT, INT, INT, INT, DECIMAL, TEXT])

    def types(self):
        return [INT, *(self.any_type() for _ in range(self.rng.randrange(3)))]

    def alias(self):
        self.aliases += 1
        return f"a{self.aliases}"

    def order(self, indexes):
        keys = []
        for index in indexes:
            direction, nulls = self.rng.choice([("ASC", "FIRST"), ("DESC", "LAST")])
            keys.append(f"c{index} {direction}" + ("" if self.tsql else f" NULLS {nulls}"))
        return ", ".join(keys)

    def query(self, scope, types):
        """A query whose columns are c0, c1, … of these types."""
        if self.tables_left > 1 and self.chance(0.12):
            operator = self.rng.choice(["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT"])
            return f"{self.select(scope, types)} {operator} {self.select(scope, types)}"
        if self.chance(0.12):
            return self.top(scope, types, self.rng.randrange(4))
        return self.select(scope, types)

    def top(self, scope, types, count, plain=False):
        source = f"FROM ({self.select(scope, types)}) AS {self.alias()}"
        form = "top" if plain else self.rng.choice(["top", "top", "ties", "offset"])
        order = self.order([0] if form == "ties" else range(len(types)))
        if form == "ties" and self.tsql:
            text = f"SELECT TOP {count} WITH TIES * {source} ORDER BY {order}"
        elif form == "ties":
            text = f"SELECT * {source} QUALIFY rank() OVER (ORDER BY {order}) <= {count}"
        elif form == "offset":
            fetch = f"OFFSET 1 ROWS FETCH NEXT {count + 1} ROWS ONLY"
            text = f"SELECT * {source} ORDER BY {order} {fetch}"
        elif self.tsql:
            text = f"SELECT TOP {count} * {source} ORDER BY {order}"
        else:
            text = f"SELECT * {source} ORDER BY {order} LIMIT {count}"
        return text

    def select(self, scope, types, one_row=False):
        source, scope = self.sources(scope)
        terms = [self.predicate(scope) for _ in range(self.rng.choice([0, 0, 1, 1, 2]))]
        if scope.outer and self.chance(0.7):
            terms.insert(self.rng.randint(0, len(terms)), self.link(scope.own, scope.outer))
        text = f"FROM {source}" + (f" WHERE {' AND '.join(terms)}" if terms else "")
        if one_row or self.chance(0.3):
            items, clauses = self.grouping(scope, types, one_row)
            text += clauses
        else:
            items = [self.value(scope, type) for type in types]
        listed = ", ".join(f"{item} AS c{index}" for index, item in enumerate(items))
        return f"SELECT {'DISTINCT ' if self.chance(0.12) else ''}{listed} {text}"

    def grouping(self, scope, types, one_row):
        count = 0 if one_row else min(len(scope.own), self.rng.randrange(3))
        keys = self.rng.sample(scope.own, count)
        items = [
            self.value(scope.having(keys), type)
            if keys and self.chance(0.4)
            else self.aggregate(scope, type)
            for type in types
        ]
        items[0] = items[0] if keys else self.aggregate(scope, types[0])
        clauses = f" GROUP BY {', '.join(name for name, _ in keys)}" if keys else ""
        if self.chance(0.2):
            bound = self.value(scope.having(keys), INT)
            clauses += f" HAVING {self.aggregate(scope, INT)} {self.comparison()} {bound}"
        return items, clauses

    def aggregate(self, scope, type):
        distinct = "DISTINCT " if self.chance(0.25) else ""
        columns = [name for name, own_type in scope.own if own_type == type]
        if not columns:
            return f"CASE WHEN COUNT(*) > 1 THEN {self.constant(type)} END"
        if type == INT and self.chance(0.4):
            counted = self.rng.choice(scope.own)[0]
            return "COUNT(*)" if self.chance(0.5) else f"COUNT({distinct}{counted})"
        argument = self.rng.choice(columns)
        if type == INT and self.chance(0.2):
            argument = f"COALESCE({argument}, 1) % 3"
        function = self.rng.choice(["MIN", "MAX"] if type == TEXT else ["MIN", "MAX", "SUM", "SUM"])
        if type == INT and self.chance(0.15):
            average = f"SUM({distinct}{argument}) // NULLIF(COUNT({distinct}{argument}), 0)"
            return f"AVG({distinct}{argument})" if self.tsql else f"({average})"
        return f"{function}({distinct}{argument})"

    def sources(self, scope):
        text, columns = self.source(scope)
        while self.tables_left > 0 and self.chance(0.35 if scope.depth else 0.55):
            kind = self.rng.choice(
                ["INNER"] * 4 + ["LEFT"] * 3 + ["RIGHT", "FULL", "APPLY", "APPLY"]
            )
            if kind == "APPLY":
                right, added = self.derived(scope.having(columns).inside())
                outer = self.chance(0.5)
                if self.tsql:
                    text += f" {'OUTER' if outer else 'CROSS'} APPLY {right}"
                else:
                    text += f" {'LEFT' if outer else 'INNER'} JOIN LATERAL {right} ON true"
            else:
                right, added = self.source(scope)
                terms = [self.link(added, columns)]
                while self.chance(0.3):
                    terms.append(self.predicate(scope.having(columns + added)))
                text += f" {kind} JOIN {right} ON {' AND '.join(terms)}"
            columns += added
        return text, scope.having(columns)

    def source(self, scope):
        if self.tables_left > 0 and scope.depth < 3 and self.chance(0.2):
            return self.derived(scope.inside())
        is_first = self.aliases == 0
        table = self.rng.choices(list(TABLE_ROWS), [1, 1, 4, 6, 6, 4])[0]
        table = LARGE_TABLE if is_first and self.chance(0.1) else table
        self.tables_left -= 1
        alias = self.alias()
        return f"{table} AS {alias}", tuple((f"{alias}.{c}", t) for c, t in COLUMNS.items())

    def derived(self, scope):
        types, alias = self.types(), self.alias()
        columns = tuple((f"{alias}.c{index}", type) for index, type in enumerate(types))
        if self.chance(0.1):
            rows = [
                f"({', '.join(self.value(scope, type) for type in types)})"
                for _ in range(self.rng.randint(1, 3))
            ]
            names = ", ".join(f"c{index}" for index in range(len(types)))
            return f"(VALUES {', '.join(rows)}) AS {alias}({names})", columns
        return f"({self.query(scope, types)}) AS {alias}", columns

    def link(self, these, those):
        """Compares a column of one set with one of the other."""
        pairs = [
            (a, b)
            for a, a_type in these
            for b, b_type in those
            if a_type == b_type or (TEXT not in (a_type, b_type) and self.chance(0.2))
        ]
        if not pairs:
            return "1 = 1"
        left, right = self.rng.choice(pairs)
        return f"{left} {'=' if self.chance(0.6) else self.comparison()} {right}"

    def comparison(self):
        return self.rng.choice(COMPARISONS)

    def constant(self, type):
        if type == TEXT:
            word = self.rng.choice(WORDS)
            return f"'{word if self.tsql else canonical(word)}'"
        number = self.rng.randrange(6)
        return str(number) if type == INT else f"{number}.{self.rng.choice(['0', '5', '25'])}"

    def column(self, scope, type):
        use_outer = not scope.own or self.chance(0.15)
        names = [name for name, t in (scope.outer if use_outer else scope.own) if t == type]
        return self.rng.choice(names) if names else self.constant(type)

    def may_nest(self, scope, probability):
        return self.tables_left > 0 and scope.depth < 3 and self.chance(probability)

    def value(self, scope, type):
        if self.may_nest(scope, 0.15):
            if self.chance(0.7):
                return f"({self.select(scope.inside(), [type], one_row=True)})"
            return f"({self.top(scope.inside(), [type], 1, plain=True)})"
        column, roll = self.column(scope, type), self.rng.random()
        if roll < 0.07:
            return f"COALESCE({column}, {self.value(scope, type)})"
        if roll < 0.14:
            condition = self.predicate(scope)
            return f"CASE WHEN {condition} THEN {self.value(scope, type)} ELSE {column} END"
        if roll < 0.24 and type != TEXT:
            return f"({column} {self.rng.choice('+-')} {self.value(scope, INT)})"
        return column

    def predicate(self, scope):
        type = self.any_type()
        if self.may_nest(scope, 0.35):
            return self.subquery_test(scope, type)
        roll = self.rng.random()
        if roll < 0.2:
            connective = self.rng.choice(["OR", "OR", "AND"])
            return f"({self.predicate(scope)} {connective} {self.predicate(scope)})"
        if roll < 0.27:
            return f"NOT ({self.predicate(scope)})"
        negation = self.rng.choice(["", "NOT "])
        if roll < 0.37:
            return f"{self.column(scope, type)} IS {negation}NULL"
        if roll < 0.45:
            listed = ", ".join(self.constant(type) for _ in range(3))
            return f"{self.column(scope, type)} {negation}IN ({listed})"
        if roll < 0.5:
            divisor = self.column(scope, INT)
            quotient = f"12 / {divisor}" if self.tsql else f"12 // NULLIF({divisor}, 0)"
            return f"({divisor} <> 0 AND {quotient} {self.comparison()} {self.column(scope, INT)})"
        right = self.constant(type) if self.chance(0.5) else self.value(scope, type)
        return f"{self.value(scope, type)} {self.comparison()} {right}"

    def subquery_test(self, scope, type):
        negation = self.rng.choice(["", "NOT "])
        operand, roll = self.column(scope, type), self.rng.random()
        subquery = self.query(scope.inside(), [type])
        if roll < 0.35:
            return f"{negation}EXISTS ({subquery})"
        if roll < 0.75:
            return f"{operand} {negation}IN ({subquery})"
        return f"{operand} {self.comparison()} {self.rng.choice(['ANY', 'ALL'])} ({subquery})"
