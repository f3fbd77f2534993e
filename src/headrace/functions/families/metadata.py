"""Functions that look objects up. A call's options are the catalog, as it was when it was bound."""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from headrace.errors import not_supported
from headrace.functions.conversion import as_text, convert
from headrace.functions.registry import Definition, builtin, defines
from headrace.plan.expressions import Call, Constant, Expr
from headrace.types.collation import equality_key
from headrace.types.sqltype import INT, TYPE_IDS, SqlType, Value, nvarchar

CATALOG_FUNCTIONS: set[str] = set()

_NAME = nvarchar(128)
_NAME_PART = re.compile(r"""(?:\s*\[((?:[^\]]|\]\])*)\]\s*|\s*"([^"]*)"\s*|([^.]*))(\.|\Z)""")
_PROPERTIES = {
    "istable": "U",
    "isusertable": "U",
    "isview": "V",
    "isprocedure": "P",
    "isscalarfunction": "FN",
    "isinlinefunction": "IF",
    "isprimarykey": "PK",
    "isforeignkey": "F",
    "ismsshipped": "",
}


class CatalogObject(NamedTuple):
    """`type` is as in sys.objects, or DATABASE or SCHEMA."""

    id: int
    database: str
    schema: str
    name: str
    type: str


def with_catalog(call: Expr, objects: Sequence[CatalogObject]) -> Expr:
    assert isinstance(call, Call)
    return Call(call.function, call.arguments, call.type, tuple(chain.from_iterable(objects)))


def name_parts(written: str, *, trims: bool = True) -> list[str]:
    parts = []
    for *spellings, dot in _NAME_PART.findall(written):
        bracketed, quoted, bare = spellings
        parts.append(bracketed.replace("]]", "]") + quoted + (bare.strip() if trims else bare))
        if not dot:
            break
    return parts


class _Catalog:
    def __init__(self, call: Call) -> None:
        options: Sequence[Any] = call.options
        width = len(CatalogObject._fields)
        objects = [CatalogObject(*options[at : at + width]) for at in range(0, len(options), width)]
        self.database = objects[0].database
        self.by_name = {tuple(map(equality_key, each[1:4])): each for each in objects}
        self.by_id = {each.id: each for each in objects if each.name}
        self.databases = {each.id: each.database for each in objects if each.type == "DATABASE"}
        self.schemas = {each.id: each.schema for each in objects if each.type == "SCHEMA"}

    def _id(self, *name: str, type: str | None = None) -> Value:
        found = self.by_name.get(tuple(map(equality_key, name)))
        return found.id if found and (type is None or type.strip().upper() == found.type) else None

    def object_id(self, written: str, type: str | None = None) -> Value:
        database, schema, name = ["", "", *name_parts(written)][-3:]
        return (
            self._id(database or self.database, schema or "dbo", name, type=type) if name else None
        )

    def object_name(self, id: int) -> Value:
        return self.by_id[id].name if id in self.by_id else None

    def object_schema_name(self, id: int) -> Value:
        return self.by_id[id].schema if id in self.by_id else None

    def objectproperty(self, id: int, property: str) -> Value:
        return (
            int(self.by_id[id].type == _PROPERTIES[property.lower()]) if id in self.by_id else None
        )

    def db_id(self, name: str | None = None) -> Value:
        return self._id(self.database if name is None else name, "", "")

    def db_name(self, id: int | None = None) -> Value:
        return self.database if id is None else self.databases.get(id)

    def schema_id(self, name: str = "dbo") -> Value:
        return self._id(self.database, name, "") if name else None

    def schema_name(self, id: int | None = None) -> Value:
        return "dbo" if id is None else self.schemas.get(id)

    def type_id(self, name: str) -> Value:
        return TYPE_IDS.get(name.lower())

    def type_name(self, id: int) -> Value:
        return next((name for name, its in TYPE_IDS.items() if its == id), None)


def _lookup(
    method: Callable[..., Value], least: int, takes: Sequence[SqlType], gives: SqlType
) -> None:
    name = method.__name__
    CATALOG_FUNCTIONS.add(name.upper())

    @builtin(name.upper(), least, len(takes))
    def bind(*arguments: Expr) -> Expr:
        if name == "objectproperty":
            asked = arguments[1].value if isinstance(arguments[1], Constant) else "from a variable"
            if str(asked).lower() not in _PROPERTIES:
                raise not_supported(f"The object property {asked!s}")
        pairs = zip(arguments, takes, strict=False)
        return Call(
            name, tuple(as_text(a) if t.is_text else convert(a, t) for a, t in pairs), gives
        )

    @defines(name)
    def define(call: Call) -> Definition:
        return Definition(getattr(_Catalog(call), name), makes_null=True)


_lookup(_Catalog.object_id, 1, [_NAME, _NAME], INT)
_lookup(_Catalog.object_name, 1, [INT], _NAME)
_lookup(_Catalog.object_schema_name, 1, [INT], _NAME)
_lookup(_Catalog.objectproperty, 2, [INT, _NAME], INT)
_lookup(_Catalog.db_id, 0, [_NAME], INT)
_lookup(_Catalog.db_name, 0, [INT], _NAME)
_lookup(_Catalog.schema_id, 0, [_NAME], INT)
_lookup(_Catalog.schema_name, 0, [INT], _NAME)
_lookup(_Catalog.type_id, 1, [_NAME], INT)
_lookup(_Catalog.type_name, 1, [INT], _NAME)
