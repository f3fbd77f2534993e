"""SERVERPROPERTY, which clients ask in order to choose the SQL that they write."""

from headrace.errors import not_supported
from headrace.functions.registry import builtin
from headrace.plan.expressions import Constant, Expr
from headrace.types import collation
from headrace.types.sqltype import INT, nvarchar

DIALECT_VERSION = "16.0.1000.6"  # That of SQL Server 2022.

_PROPERTIES: dict[str, str | int] = {
    "collation": collation.NAME,
    "edition": "Headrace",
    "engineedition": 3,
    "isclustered": 0,
    "isintegratedsecurityonly": 0,
    "productlevel": "RTM",
    "productmajorversion": DIALECT_VERSION.split(".")[0],
    "productversion": DIALECT_VERSION,
    "servername": "headrace",
}


@builtin("SERVERPROPERTY", 1, 1)
def _server_property(name: Expr) -> Expr:
    asked = str(name.value) if isinstance(name, Constant) else "from a variable"
    if asked.lower() not in _PROPERTIES:
        raise not_supported(f"The server property {asked}")
    value = _PROPERTIES[asked.lower()]
    return Constant(value, INT if isinstance(value, int) else nvarchar(128))
