"""Names, types, nullability and limits, against a catalog that holds no data."""

import random

import pytest

from headrace import binder, syntax
from headrace.errors import NOT_SUPPORTED, Error
from headrace.nesting import deep_recursion
from headrace.plan.common import TableRef
from headrace.plan.expressions import InList, Parameter, walk
from headrace.syntax.statements import CreateView, Select
from headrace.types.sqltype import BIT, DATE, INT, Field, decimal, varchar

TABLES = {
    "t": (
        Field("id", INT, nullable=False),
        Field("a", INT),
        Field("price", decimal(9, 2)),
        Field("word", varchar(10)),
        Field("day", DATE),
        Field("flag", BIT),
    ),
    "u": (Field("id", INT, nullable=False), Field("b", INT)),
    "#scratch": (Field("a", INT),),
}


class ImaginedCatalog:
    def __init__(self):
        self.objects = {name: TableRef((name,), name, fields) for name, fields in TABLES.items()}
        self.requests = []

    def lookup(self, name, home):
        is_local = name.parts[:-1] in ((), ("dbo",)) or name.base.startswith("#")
        return self.objects.get(name.base.lower()) if is_local else None

    def system_view(self, name):
        return None

    def files(self, *request):
        self.requests.append(request)
        return self.objects["u"]

    def series(self, start, stop, step, type):
        self.requests.append((start, stop, step, str(type)))
        return TableRef(("series",), "series", (Field("value", type),))

    def variable(self, name):
        return Parameter(name, INT) if name == "@seven" else None

    def value(self, parameter):
        return 7


def bind(script, catalog=None):
    """Bind each statement of a script, and return the last query."""
    catalog = catalog or ImaginedCatalog()
    query = None
    with deep_recursion:
        for batch in syntax.split_batches(script):
            for statement in syntax.parse(batch.text):
                if isinstance(statement, CreateView):
                    binder.bind_view(statement, catalog)
                    catalog.objects[statement.name.base] = statement
                elif isinstance(statement, Select):
                    query = binder.bind_query(statement, catalog)
    return query


def refusal_of(script):
    with pytest.raises(Error) as caught:
        bind(script)
    return caught.value


@pytest.mark.parametrize(
    ("expression", "type"),
    [
        ("2147483647", "int"),
        ("2147483648", "decimal(10,0)"),
        ("007.50", "decimal(3,2)"),
        (".05", "decimal(2,2)"),
        ("0.", "decimal(1,0)"),
        ("1e3", "float"),
        ("$1.5", "money"),
        ("'abc'", "varchar(3)"),
        ("N'abc'", "nvarchar(3)"),
        ("'" + "x" * 8001 + "'", "varchar(max)"),
        ("0xABC", "varbinary(2)"),
        ("NULL", "int"),
        ("CAST(a AS varchar)", "varchar(30)"),
        ("CAST(a AS national character varying(max))", "nvarchar(max)"),
        ("CAST(a AS numeric)", "decimal(18,0)"),
        ("CAST(a AS float(24))", "real"),
        ("CAST(a AS double precision)", "float"),
        ("TRY_CONVERT([datetime2](3), word, 120)", "datetime2(3)"),
        ("CASE a WHEN 1 THEN NULL WHEN 2 THEN day END", "date"),
        ("IIF(a > 1, a, price)", "decimal(12,2)"),
        ("COUNT(*)", "int"),
        ("COUNT_BIG(DISTINCT word)", "bigint"),
        ("SUM(price)", "decimal(38,2)"),
        ("AVG(price)", "decimal(38,6)"),
        ("AVG(a)", "int"),
        ("MAX(word)", "varchar(10)"),
        ("RANK() OVER (ORDER BY a)", "bigint"),
        ("NULL UNION SELECT day", "date"),
        ("1 UNION ALL SELECT 2.5", "decimal(2,1)"),
        ("'1' INTERSECT SELECT a", "int"),
    ],
    ids=lambda value: value[:40],
)
def test_types(expression, type):
    (field,) = bind(f"SELECT {expression} FROM t").fields
    assert str(field.type) == type


def test_result_names():
    query = bind("SELECT U.*, A, (t.word), +a, 1 AS one, dbo.t.id FROM dbo.t, u")
    assert [field.name for field in query.fields] == ["id", "b", "A", "word", "", "one", "id"]


@pytest.mark.parametrize(
    ("sql", "nullable"),
    [
        ("SELECT id, a, 1, NULL, id + 1, ISNULL(price, 0) FROM t", "-N-NN-"),
        ("SELECT t.id, u.id FROM t JOIN u ON a = b", "--"),
        ("SELECT t.id, u.id FROM t LEFT JOIN u ON a = b", "-N"),
        ("SELECT t.id, u.id FROM t RIGHT JOIN u ON a = b", "N-"),
        ("SELECT t.id, u.id FROM t FULL JOIN u ON a = b", "NN"),
        ("SELECT t.id, x.* FROM t OUTER APPLY (SELECT t.id, 1 AS one) x", "-NN"),
        ("SELECT id, id FROM t UNION SELECT id, b FROM u", "-N"),
        ("SELECT * FROM (VALUES (1, 1), (2.5, NULL)) v(x, y)", "-N"),
        ("SELECT id, MAX(id), (SELECT id FROM u) FROM t GROUP BY id", "-NN"),
        ("SELECT IIF(a = 1, id, 0), CASE WHEN a = 1 THEN id END FROM t", "-N"),
    ],
)
def test_nullability(sql, nullable):
    assert "".join("N" if field.nullable else "-" for field in bind(sql).fields) == nullable


@pytest.mark.parametrize(
    ("sql", "number", "text"),
    [
        ("SELECT\nnope FROM t", 207, "'nope'"),
        ("SELECT\nTRUE", 207, "'TRUE'"),
        ("SELECT\nt.b FROM t, u", 207, "'b'"),
        ("SELECT a AS x FROM t WHERE\nx = 1", 207, "'x'"),
        ("SELECT a AS x FROM t GROUP BY\nx", 207, "'x'"),
        ("SELECT a AS x FROM t ORDER BY\nx + 1", 207, "'x'"),
        ("WITH unused AS (SELECT\nnope FROM t) SELECT 1", 207, "'nope'"),
        ("SELECT * FROM\nnope", 208, "'nope'"),
        ("SELECT * FROM\nother.t", 208, "'other.t'"),
        ("WITH c AS (SELECT * FROM\nd), d AS (SELECT 1 x) SELECT * FROM c", 208, "'d'"),
        ("WITH c AS (SELECT 1 x) SELECT * FROM\ndbo.c", 208, "'dbo.c'"),
        ("SELECT\nid FROM t, u", 209, "'id'"),
        ("SELECT a AS x, id AS x FROM t ORDER BY\nx", 209, "'x'"),
        ("SELECT\nt.a FROM t AS x", 4104, '"t.a"'),
        ("SELECT 1 FROM t, u JOIN u v ON\nt.a = v.b", 4104, '"t.a"'),
        ("SELECT 1 FROM t JOIN (SELECT\nt.a) x ON 1 = 1", 4104, '"t.a"'),
        ("SELECT\nx.* FROM t", 107, "'x'"),
        ("SELECT\n*", 263, "table"),
        ("SELECT 1 FROM t x,\nu X", 1011, "'X'"),
        ("SELECT 1 FROM t,\nu t", 1012, "'t'"),
        ("SELECT 1 FROM t,\ndbo.t", 1013, '"dbo.t"'),
        ("SELECT\n@nope", 137, '"@nope"'),
        ("SELECT\nNOW()", 195, "'NOW'"),
        ("SELECT\nLEN(DISTINCT word) FROM t", 195, "'LEN'"),
        ("SELECT\nSUM(a, id) FROM t", 174, "sum"),
        ("SELECT\nDATEPART('year', day) FROM t", 1023, "datepart"),
        ("SELECT day\n+ 1 FROM t", 206, "date"),
        ("SELECT\nCASE WHEN a = 1 THEN NULL END FROM t", 8133, "NULL"),
        # Grouping.
        ("SELECT COUNT(*),\na FROM t x", 8120, "'t.a'"),
        ("SELECT\n* FROM u GROUP BY id", 8120, "'u.b'"),
        ("SELECT 1 +\na + id FROM t GROUP BY a + id", 8120, "'t.a'"),
        ("SELECT (SELECT b FROM u WHERE b =\na) FROM t GROUP BY id", 8120, "'t.a'"),
        ("SELECT (SELECT SUM(t.a)),\nid FROM t", 8120, "'t.id'"),
        ("SELECT\ny FROM (SELECT a x, a y FROM t) d GROUP BY x", 8120, "'d.y'"),
        ("SELECT RANK() OVER (ORDER BY\na) FROM t GROUP BY id", 8120, "'t.a'"),
        ("SELECT 1 FROM t HAVING\na > 1", 8121, "'t.a'"),
        ("SELECT id FROM t GROUP BY id ORDER BY\na", 8127, '"t.a"'),
        ("SELECT SUM(\nMAX(a)) FROM t", 130, "aggregate"),
        ("SELECT SUM(\n(SELECT 1)) FROM t", 130, "subquery"),
        ("SELECT 1 FROM t GROUP BY\nMAX(a)", 144, "GROUP BY"),
        ("SELECT 1 FROM t GROUP BY\n(SELECT a)", 144, "GROUP BY"),
        ("SELECT a FROM t GROUP BY\n1", 164, "GROUP BY"),
        ("SELECT 1 FROM t WHERE\nSUM(a) > 1", 147, "WHERE"),
        ("SELECT 1 FROM t WHERE a = (SELECT\nMAX(t.a) FROM u)", 147, "WHERE"),
        ("SELECT 1 FROM t JOIN u ON\nSUM(a) > 1", 1015, "ON"),
        ("SELECT 1 FROM t CROSS APPLY (SELECT\nSUM(t.a) s) x", 4101, "APPLY"),
        ("SELECT (SELECT\nSUM(a + b) FROM u) FROM t", 8124, "outer"),
        ("SELECT\nSUM(word) FROM t", 8117, "varchar"),
        ("SELECT\nMAX(NULL) FROM t", 8117, "NULL"),
        # Ordering and row counts.
        ("SELECT a FROM t ORDER BY\n2", 108, " 2 "),
        ("SELECT a FROM t ORDER BY a,\n1", 169, "more than once"),
        ("SELECT a FROM t ORDER BY a,\n'a'", 408, "position 2"),
        ("SELECT a FROM t ORDER BY\n@seven", 1008, "variable"),
        ("SELECT DISTINCT a FROM t ORDER BY\nid", 145, "DISTINCT"),
        ("SELECT a FROM t UNION SELECT b FROM u ORDER BY\nid", 104, "UNION"),
        ("SELECT * FROM (SELECT a FROM t ORDER BY\na) x", 1033, "ORDER BY"),
        ("CREATE VIEW v AS SELECT a FROM t ORDER BY\na", 1033, "ORDER BY"),
        ("SELECT\nTOP 1 WITH TIES a FROM t", 1062, "TIES"),
        ("SELECT TOP\n(1.5) a FROM t", 1060, "integer"),
        ("SELECT TOP\n(-1) a FROM t", 127, "negative"),
        ("SELECT TOP\n(a) a FROM t", 4115, '"a"'),
        ("SELECT TOP 1 a FROM t ORDER BY a\nOFFSET 1 ROW", 10741, "TOP"),
        ("SELECT a FROM t ORDER BY a OFFSET 0 ROWS\nFETCH NEXT 0 ROWS ONLY", 10744, "zero"),
        # Windows.
        ("SELECT 1 FROM t WHERE\nRANK() OVER (ORDER BY a) = 1", 4108, "SELECT"),
        ("SELECT MAX(\nRANK() OVER (ORDER BY a)) FROM t", 4109, "aggregate"),
        ("SELECT RANK() OVER (ORDER BY\nRANK() OVER (ORDER BY a)) FROM t", 4109, "another"),
        ("SELECT\nRANK() OVER (PARTITION BY a) FROM t", 4112, "'RANK'"),
        ("SELECT RANK() OVER (ORDER BY\n1) FROM t", 5308, "integer"),
        ("SELECT\nRANK() OVER (ORDER BY a ROWS 1 PRECEDING) FROM t", 10752, "frame"),
        ("SELECT\nROW_NUMBER() FROM t", 10753, "'ROW_NUMBER'"),
        # The shapes of nested queries.
        ("SELECT\n(SELECT * FROM u)", 116, "one expression"),
        ("SELECT 1 UNION\nSELECT 1, 2", 205, "equal number"),
        ("SELECT * FROM (SELECT 1 x, 2)\nd", 8155, "column 2 of 'd'"),
        ("SELECT * FROM (SELECT * FROM t, u)\nd", 8156, "'id'"),
        ("SELECT * FROM (SELECT 1, 2)\nd(x)", 8158, "'d'"),
        ("WITH\nc(x, y) AS (SELECT 1) SELECT * FROM c", 8159, "'c'"),
        ("SELECT * FROM (VALUES (1),\n(1, 2)) v(x)", 10709, "same"),
        ("WITH c AS (SELECT 1 x),\nC AS (SELECT 1 x) SELECT 1", 239, "'C'"),
        ("WITH\nt AS (SELECT * FROM t) SELECT 1", 252, "'t'"),
        ("\nSELECT 1 INTO x", 1038, "name"),
        ("\nSELECT a, A INTO x FROM t", 2705, "'A'"),
        ("\nCREATE VIEW v AS SELECT 1", 4511, "column 1"),
        ("\nCREATE VIEW v AS SELECT a, a FROM t", 4506, "'a'"),
        ("CREATE VIEW v AS SELECT a FROM\n#scratch", 4508, "temporary"),
        ("CREATE VIEW v AS SELECT\n@seven x", 137, "@seven"),
        # Literals and types.
        ("SELECT\n" + "9" * 39, 1007, "999"),
        ("SELECT\n1e999", 168, "1e999"),
        ("SELECT CAST(1 AS\nstring)", 243, "string"),
        ("SELECT CAST(1 AS\nint(4))", 291, "int"),
        ("SELECT CAST(1 AS\nvarchar(8001))", 131, "8001"),
        ("SELECT CAST(1 AS\nchar(0))", 1001, " 0 "),
        ("SELECT CAST(1 AS\nchar(max))", 102, "max"),
        ("SELECT CAST(1 AS\ndecimal(2, 3))", 192, "scale"),
        ("SELECT CAST(NULL AS\ntime(8))", 1002, " 8 "),
        ("SELECT * FROM\nGENERATE_SERIES(1, 2.5)", 5373, "same type"),
        ("SELECT * FROM\nGENERATE_SERIES(1, 2, 0)", 4199, " 0 "),
        # What is not built.
        ("SELECT CAST(NULL AS\nxml)", NOT_SUPPORTED, "xml"),
        ("SELECT * FROM\nsys.tables", NOT_SUPPORTED, "sys.tables"),
    ],
)
def test_refusals_point_at_the_second_line(sql, number, text):
    error = refusal_of(sql)
    assert (error.number, error.line) == (number, 2)
    assert text in error.message


def test_an_error_within_a_view_has_the_line_of_its_use():
    catalog = ImaginedCatalog()
    bind("CREATE VIEW v AS SELECT b FROM u", catalog)
    del catalog.objects["u"]
    with pytest.raises(Error, match="Msg 208, Line 3: Invalid object name 'u'"):
        bind("SELECT *\nFROM\nv", catalog)


def test_rowset_arguments_reach_the_catalog():
    catalog = ImaginedCatalog()
    bind(
        """SELECT 1 FROM 'a.csv', GENERATE_SERIES(@seven * 2, 1) s, GENERATE_SERIES(0.5, 2.25) r,
        OPENROWSET(BULK ('b', N'c'), format = 'CSV', header_row = TRUE, FIRSTROW = 2)
        WITH (x int 3) AS f""",
        catalog,
    )
    shorthand, descending, fractional, (*explicit, (column,)) = catalog.requests
    assert shorthand == (("a.csv",), None, {}, None)
    assert descending == (14, 1, -1, "int")
    assert fractional == (50, 225, 100, "decimal(3,2)")
    assert explicit == [("b", "c"), "CSV", {"HEADER_ROW": True, "FIRSTROW": 2}]
    assert (column.field, column.ordinal) == (Field("x", INT), 3)


@pytest.mark.parametrize(
    ("test", "values"),
    [
        (f"a IN ({', '.join(map(str, range(-5000, 5000)))})", tuple(range(-5000, 5000))),
        ("price IN (1, 2.5, 2.500, '3', 1 + 3)", (100, 250, 300, 400)),
        ("day IN ('1970-01-02', CAST('19700103' AS date))", (1, 2)),
    ],
    ids=["long", "scales", "dates"],
)
def test_constant_lists_become_one_set(test, values):
    predicate = bind(f"SELECT a FROM t WHERE {test}").relation.predicate
    assert isinstance(predicate, InList)
    assert predicate.values == values
    assert len(list(walk(predicate))) == 2


def nest(template, innermost, times):
    before, after = template.split("{}")
    return before * times + innermost + after * times


def common_table_chain(template, length):
    links = [f"c{n} AS ({template.format(f'c{n - 1}')})" for n in range(1, length + 1)]
    return f"WITH c0 AS (SELECT a FROM t), {', '.join(links)} SELECT a FROM c{length}"


def view_chain(template, length):
    links = [f"CREATE VIEW v{n} AS {template.format(f'v{n - 1}')}" for n in range(1, length + 1)]
    return "\nGO\n".join(["CREATE VIEW v0 AS SELECT a FROM t", *links, f"SELECT * FROM v{length}"])


def listed(template, count, separator=", "):
    return separator.join(template.format(n) for n in range(count))


DOUBLING = "SELECT a FROM {0} UNION ALL SELECT a FROM {0}"
SIZES = {
    "parentheses": (lambda n: "SELECT " + nest("({})", "1", n), 128, 20_000, 191),
    "conditions": (lambda n: "SELECT 1 WHERE " + nest("NOT ({})", "1 = 1", n), 64, 9000, 191),
    "signs": (lambda n: "SELECT " + "- " * n + "1", 128, 20_000, 191),
    "calls": (lambda n: "SELECT " + nest("NULLIF({}, 1)", "a", n) + " FROM t", 128, 129, 191),
    "subqueries": (lambda n: nest("SELECT ({})", "SELECT 1", n), 128, 9000, 191),
    "derived": (lambda n: nest("SELECT * FROM ({}) d", "SELECT a FROM t", n), 128, 129, 191),
    "operators": (lambda n: f"SELECT {listed('a', n, ' + ')} FROM t", 1000, 20_000, 191),
    "tables": (lambda n: f"SELECT 1 FROM {listed('u u{}', n)}", 256, 257, 106),
    "joins": (lambda n: f"SELECT 1 FROM {listed('u u{}', n, ' CROSS JOIN ')}", 256, 9000, 191),
    "except": (lambda n: listed("SELECT {}", n, " EXCEPT "), 256, 257, 106),
    "items": (lambda n: f"SELECT {listed('{}', n)}", 4096, 4097, 1056),
    "windows": (
        lambda n: f"SELECT {listed('RANK() OVER (ORDER BY a + {})', n)} FROM t",
        *(256, 257, 191),
    ),
    "between": (
        lambda n: "SELECT " + nest("IIF({} BETWEEN 1 AND 2 AND 1 IN (1), 1, 2)", "1", n),
        *(10, 11, 125),
    ),
    "simple case": (
        lambda n: "SELECT " + nest(f"CASE {{}} {listed('WHEN {} THEN 1', 9, ' ')} END", "1", n),
        *(3, 10, 8623),
    ),
    "chained ctes": (lambda n: common_table_chain("SELECT a FROM {}", n), 200, 1000, 191),
    "doubling ctes": (lambda n: common_table_chain(DOUBLING, n), 8, 60, 8623),
    "chained views": (lambda n: view_chain("SELECT a FROM {}", n), 31, 32, 217),
    "doubling views": (lambda n: view_chain(DOUBLING, n), 6, 30, 8623),
}


@pytest.mark.parametrize("shape", SIZES)
def test_size_limits(shape):
    make, allowed, refused, number = SIZES[shape]
    assert bind(make(allowed)).fields
    assert refusal_of(make(refused)).number == number


def test_union_branches_do_not_count_as_joined_tables():
    query = bind(listed("SELECT a FROM t JOIN u ON b = {}", 1000, " UNION ALL "))
    assert len(query.relation.branches) == 1000


SCRAMBLED = """
    WITH c ( x , y ) AS ( SELECT a , SUM ( price ) FROM t GROUP BY a HAVING COUNT ( * ) > 1 )
    SELECT DISTINCT TOP ( 3 ) x , CASE WHEN y IS NULL THEN 'n' ELSE CAST ( y AS char ( 9 ) ) END ,
    RANK ( ) OVER ( PARTITION BY x ORDER BY y DESC ) FROM c LEFT JOIN u ON x = b
    CROSS APPLY ( VALUES ( 1 ) , ( x ) ) v ( z ) WHERE z NOT IN ( 1 , 2.5 , NULL , $1 , 0x1 )
    AND EXISTS ( SELECT * FROM GENERATE_SERIES ( 1 , @seven ) WHERE value BETWEEN x AND - z )
    UNION SELECT id , word , 1 FROM t WHERE a > ALL ( SELECT b FROM u ) ORDER BY 1
"""


def test_damaged_queries_get_numbered_errors_with_lines():
    assert len(bind(SCRAMBLED).fields) == 3
    words = SCRAMBLED.split()
    chance = random.Random(1)
    for _ in range(1500):
        damaged = list(words)
        place = chance.randrange(len(words))
        damaged[place : place + chance.randrange(3)] = chance.choices(words, k=chance.randrange(2))
        try:
            bind(" ".join(damaged))
        except Error as error:
            assert error.number and error.line == 1, " ".join(damaged)
