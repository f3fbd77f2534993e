"""Generated code gives what each function's Python definition gives, errors included.

A SELECT without FROM is evaluated by the definitions, and one over a table by generated code.
"""

import datetime
import random
from decimal import Decimal

import pytest
from modes import CHECKED, SWAPPING, open_session

import headrace

ROWS = 120
WORDS = ["", " ", "a", "A ", "ab", "aB", "12", "-7", "007", "é", "É", "e", "ñu", "_", "%", "\t"]
WORDS += ["harbour", "HARBOUR  ", "twelve bytes", "thirteen byte", "Жук", "жУК", "日本語", "😀"]
NUMERALS = ["-", ".", "0", "7", "45", ".5", "-1.25", ".00499", "9999999", " ", "+"]


def integer(bits):
    def draw(rng):
        limit = 2 ** rng.choice([2, 4, bits // 2, bits - 1])
        return rng.choice([-limit, limit - 1, rng.randrange(-limit, limit), 0, -1])

    return draw


def decimal(precision, scale):
    def draw(rng):
        limit = 10 ** rng.randint(1, precision)
        digits = rng.choice([limit - 1, limit // 2, rng.randrange(limit), rng.randrange(limit), 0])
        return Decimal(f"{rng.choice('+-')}{digits}e-{scale}")

    return draw


def floating(rng):
    edges = [0.0, 1.0, 2.5, -0.125, 1e300, 1.005, 0.285, -1.15, rng.randrange(-9999, 9999) / 1000]
    return rng.choice([*edges, rng.uniform(-9, 9), rng.uniform(-3e9, 3e9)])


def text(rng):
    return "".join(rng.choices(WORDS, k=rng.choice([1, 1, 1, 2, 5])))


def moment(rng):
    year = rng.choice([1, 1753, 1900, 1969, 2000, 2023, 2024, 2100, 9999])
    day = rng.choice([0, 30, 58, 59, 364, rng.randrange(365)])
    return datetime.datetime(year, 1, 1) + datetime.timedelta(day, rng.randrange(86_400))


COLUMNS = {
    "t": ("smallint", integer(8)),
    "i": ("int", integer(32)),
    "j": ("int", integer(32)),
    "b": ("bigint", integer(64)),
    "c": ("bigint", integer(64)),
    "d": ("decimal(9,2)", decimal(9, 2)),
    "e": ("decimal(19,6)", decimal(19, 6)),
    "w": ("decimal(38,10)", decimal(38, 10)),
    "x": ("decimal(38,30)", decimal(38, 30)),
    "m": ("money", decimal(18, 4)),
    "f": ("float", floating),
    "g": ("float", floating),
    "s": ("varchar(80)", text),
    "u": ("nvarchar(80)", text),
    "n": ("varchar(80)", lambda rng: "".join(rng.choices(NUMERALS, k=rng.randint(1, 3)))),
    "p": ("varchar(80)", lambda rng: "".join(rng.choices([*WORDS, *"%%%%%%%%%_["], k=3))),
    "y": ("varbinary(300)", lambda rng: text(rng).replace(" ", "\0").encode()),
    "z": ("varbinary(300)", lambda rng: text(rng).replace(" ", "\0").encode()),
    "day": ("date", lambda rng: moment(rng).date()),
    "at": ("datetime2(3)", moment),
}

NUMBER_PAIRS = ["i j", "b c", "t i", "d e", "w d", "w x", "x w", "m m", "m i", "e b"]
EXPRESSIONS = [
    *(f"@{pair[0]} {op} @{pair[2]}" for pair in NUMBER_PAIRS for op in "+*/%"),
    *(f"@f {op} @g" for op in "+-*/"),
    *("@i - @j", "@w - @x", "-@b", "ABS(@i)", "ABS(@w)", "@i & @b", "@i ^ @j", "@b / -1"),
    *(
        f"CAST(@{source} AS {target})"
        for source in "bewfm"
        for target in ("int", "bit", "decimal(12,3)", "real", "float")
    ),
    *("TRY_CAST(@b AS int)", "TRY_CAST(@s AS int)", "CAST(@s AS smallint)", "TRY_CAST(@f AS int)"),
    *("CAST(@b AS varchar(30))", "CAST(@i AS varchar(3))", "CAST(@s AS char(6)) + '|'"),
    *("CAST(@at AS date)", "CAST(@day AS datetime)", "CAST(@at AS datetime2(7))"),
    *(f"DATEPART({part}, @at)" for part in ("yy", "qq", "mm", "dd", "dw", "hh", "mi", "ss", "wk")),
    *(f"DATEADD({part}, @t, @at)" for part in ("yy", "mm", "dd", "wk", "hh")),
    *("DATEADD(month, @i, @day)", "DATEADD(day, @i, @day)"),
    *(f"DATEDIFF({part}, @day, @at)" for part in ("yy", "qq", "mm", "dd", "wk", "hh", "ss")),
    *("SUBSTRING(@s, @t, @j)", "SUBSTRING(@u, 2, 14)", "LEFT(@s, @t)", "RIGHT(@u, @t)", "LEN(@s)"),
    *("UPPER(@s)", "LOWER(@u)", "TRIM(@s)", "LTRIM(@u)", "RTRIM(@s)", "CONCAT(@s, @i, @u)"),
    *(f"{name}(@{a})" for name in ("SIGN", "FLOOR", "CEILING") for a in "bdxmf"),
    *(f"ROUND(@{a}, {rest})" for a in "iwmf" for rest in ("0", "2", "-1", "2, 1")),
    *(f"{name}(@f)" for name in ("SQRT", "EXP", "LOG", "LOG10", "SIN", "ACOS", "COT", "DEGREES")),
    *(
        "LOG(@f, @g)",
        "ATN2(@f, @g)",
        "SQUARE(@f)",
        "POWER(@f, @g)",
        "POWER(@t, 3)",
        "POWER(@d, @f)",
    ),
    *("GREATEST(@i, @b, @t)", "LEAST(@f, @g)", "LEAST(@s, @u, 'b')", "CAST(@f AS decimal(20,2))"),
    *("TRY_CAST(@n AS decimal(9,2))", "CAST(@n AS money)", "TRY_CAST(@n AS decimal(30,0))"),
    *("TRY_CAST(@n AS int)", "CAST(@d AS varchar(6))", "CAST(@x AS varchar(50))"),
    *(f"DATETRUNC({part}, @at)" for part in ("yy", "qq", "mm", "dd", "wk", "hh", "mi")),
    *("DATETRUNC(mm, @day)", "DATEPART(dy, @day)", "EOMONTH(@day, @t)", "EOMONTH(@at, @i)"),
    *("DATEFROMPARTS(1996 + @t, 2 + @i % 3, 29 + @j % 3)", "DATEFROMPARTS(@i, @t, @j)"),
    *("DATEDIFF_BIG(ss, @day, @at)", "CHARINDEX(@s, @u + @s + @p, @t)", "CHARINDEX('B', @s)"),
    *("REPLACE(@u + @s + @p, @s, @n)", "REPLACE(@s, 'É', 'xyz')", "STUFF(@s, @t, @i, @u)"),
    *("CONCAT_WS(@s, @u, @i, @n)", "ASCII(@s)", "UNICODE(@u)", "DATALENGTH(@s)"),
    *("REVERSE(@s + @u)", "COALESCE(@d, @w, @i)", "CASE WHEN @j <> 0 THEN @t / @j ELSE @e END"),
]
PATTERNS = ["a%", "%A", "%bour%byte%", "harbour", "%r  ", "", "%", "_", "%é_%", "[a-f]%", "%[^ -z]"]
PATTERNS += ["%_our%by_e%", "%ar_%", "h%b_ur", "%[0-9]_%"]
EXPRESSIONS += [f"PATINDEX('{pattern}', @s)" for pattern in PATTERNS]
PREDICATES = [
    *(f"@{a} {op} @{b}" for a, b in ("su", "yz", "dw", "fg", "xb") for op in ("=", "<")),
    *(f"@{column} LIKE '{pattern}'" for column in "su" for pattern in PATTERNS),
    *("@s LIKE @u", "@s LIKE @p", "@u LIKE '%' + @p"),
    "@s IN ('a', 'ab', 'É', 'harbour', 'жук', '12', '', 'x', 'y', 'twelve bytes')",
    "@t IN (-4, -1, 0, 3, 5, 7, 8, 15, 127, 1000)",
    "@i > 0 OR @j / @i > 1 AND NOT @t = 0",
    "@s IS NOT DISTINCT FROM @u",
]
EXPRESSIONS += [f"CASE WHEN {each} THEN 1 WHEN NOT ({each}) THEN 0 END" for each in PREDICATES]


@pytest.fixture(scope="module")
def rows():
    rng = random.Random(1)
    return [
        {name: None if rng.random() < 0.06 else draw(rng) for name, (_, draw) in COLUMNS.items()}
        for _ in range(ROWS)
    ]


@pytest.fixture(scope="module", params=[CHECKED, SWAPPING], ids=["checked", "both tiers"])
def connection(request, rows):
    import pyarrow as pa

    connection, _ = open_session(1, request.param)
    columns = {name: [row[name] for row in rows] for name in COLUMNS}
    connection.register("frame", pa.table({"id": range(ROWS), **columns}))
    casts = ", ".join(f"CAST([{name}] AS {type}) AS _{name}" for name, (type, _) in COLUMNS.items())
    connection.execute(f"SELECT id, {casts} INTO cases FROM frame")
    yield connection
    connection.close()


def outcome(connection, sql, parameters):
    try:
        return connection.execute(sql, parameters).fetchall()
    except headrace.DataError as error:
        return error.number


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_generated_code_agrees_with_the_definition(connection, rows, expression):
    used = [name for name in COLUMNS if f"@{name}" in expression]
    declared = ", ".join(f"@{name} {COLUMNS[name][0]} = @given_{name}" for name in used)
    generated = f"SELECT {expression.replace('@', '_')} FROM cases WHERE id = ?"
    for number, row in enumerate(rows):
        given = {f"given_{name}": row[name] for name in used}
        expected = outcome(connection, f"DECLARE {declared}; SELECT {expression}", given)
        assert outcome(connection, generated, [number]) == expected, given


def test_a_function_without_a_form_is_right_for_more_values_than_are_remembered(connection):
    keys = "SELECT value % 700 AS n, REPLICATE('x', value % 350) + '.y' AS name"
    calls = "SELECT n, name, QUOTENAME(n), PARSENAME(name, 2), TRANSLATE(name, 'x', 'z')"
    rows = connection.execute(
        f"{calls} FROM ({keys} FROM GENERATE_SERIES(1, 3000)) AS t"
    ).fetchall()
    assert len(rows) == 3000
    for n, name, quoted, part, translated in rows:
        expected = name[:-2] if 0 < len(name[:-2]) <= 128 else None
        assert (quoted, part, translated) == (f"[{n}]", expected, name.replace("x", "z"))
