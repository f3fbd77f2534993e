"""SQL Server's messages for statements that parse but mean nothing, by their numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.errors import Error, ProgrammingError
from headrace.syntax.tree import Node

_UNGROUPED = "because it is not contained in either an aggregate function or the GROUP BY clause."
_UNLESS_OUTER = (
    "unless it is in a subquery contained in a HAVING clause or a select list, "
    "and the column being aggregated is an outer reference."
)

_MESSAGES = {
    104: "ORDER BY items must appear in the select list if the statement contains a UNION, "
    "INTERSECT or EXCEPT operator.",
    106: "Too many table names in the query. The maximum allowable is {}.",
    107: "The column prefix '{}' does not match with a table name or alias name used in the query.",
    108: "The ORDER BY position number {} is out of range of the number of items in the select "
    "list.",
    109: "There are more columns in the INSERT statement than values specified in the VALUES "
    "clause.",
    110: "There are fewer columns in the INSERT statement than values specified in the VALUES "
    "clause.",
    116: "Only one expression can be specified in the select list when the subquery is not "
    "introduced with EXISTS.",
    120: "The select list for the INSERT statement contains fewer items than the insert list.",
    121: "The select list for the INSERT statement contains more items than the insert list.",
    130: "Cannot perform an aggregate function on an expression containing an aggregate or a "
    "subquery.",
    131: "The size ({}) given to the type '{}' exceeds the maximum allowed ({}).",
    137: 'Must declare the scalar variable "{}".',
    144: "Cannot use an aggregate or a subquery in an expression used for the group by list of a "
    "GROUP BY clause.",
    145: "ORDER BY items must appear in the select list if SELECT DISTINCT is specified.",
    147: f"An aggregate may not appear in the WHERE clause {_UNLESS_OUTER}",
    164: "Each GROUP BY expression must contain at least one column that is not an outer "
    "reference.",
    168: "The floating point value '{}' is out of the range of computer representation (8 bytes).",
    169: "A column has been specified more than once in the order by list. Columns in the order by "
    "list must be unique.",
    174: "The {} function requires {} argument(s).",
    192: "The scale must be less than or equal to the precision.",
    195: "'{}' is not a recognized aggregate function.",
    205: "All queries combined using a UNION, INTERSECT or EXCEPT operator must have an equal "
    "number of expressions in their target lists.",
    207: "Invalid column name '{}'.",
    208: "Invalid object name '{}'.",
    209: "Ambiguous column name '{}'.",
    213: "Column name or number of supplied values does not match table definition.",
    215: "Parameters supplied for object '{}' which is not a function. If the parameters are "
    "intended as a table hint, a WITH keyword is required.",
    217: "Maximum stored procedure, function, trigger, or view nesting level exceeded (limit {}).",
    239: "Duplicate common table expression name '{}' was specified.",
    240: 'Types don\'t match between the anchor and the recursive part in column "{}" of '
    'recursive query "{}".',
    243: "Type {} is not a defined system type.",
    246: 'No anchor member was specified for recursive query "{}".',
    252: "Recursive common table expression '{}' does not contain a top-level UNION ALL operator.",
    253: "Recursive member of a common table expression '{}' has multiple recursive references.",
    263: "Must specify table to select from.",
    264: "The column name '{}' is specified more than once in the SET clause or column list of "
    "an INSERT.",
    271: 'The column "{}" cannot be modified because it is either a computed column or is the '
    "result of a UNION operator.",
    291: "CAST or CONVERT: invalid attributes specified for type '{}'",
    313: "An insufficient number of arguments were supplied for the procedure or function {}.",
    339: "DEFAULT or NULL are not allowed as explicit identity values.",
    408: "A constant expression was encountered in the ORDER BY list, position {}.",
    443: "Invalid use of a side-effecting operator '{}' within a function.",
    444: "Select statements included within a function cannot return data to a client.",
    455: "The last statement included within a function must be a return statement.",
    460: "DISTINCT operator is not allowed in the recursive part of a recursive common table "
    "expression '{}'.",
    461: "The TOP or OFFSET operator is not allowed in the recursive part of a recursive common "
    "table expression '{}'.",
    462: "Outer join is not allowed in the recursive part of a recursive common table expression"
    " '{}'.",
    465: "Recursive references are not allowed in subqueries.",
    467: "GROUP BY, HAVING, or aggregate functions are not allowed in the recursive part of a "
    "recursive common table expression '{}'.",
    544: "Cannot insert explicit value for identity column in table '{}' when IDENTITY_INSERT is"
    " set to OFF.",
    545: "Explicit value must be specified for identity column in table '{}' when "
    "IDENTITY_INSERT is set to ON.",
    1001: "Line {}: Length or precision specification {} is invalid.",
    1002: "Line {}: Specified scale {} is invalid.",
    1007: "The number '{}' is out of the range for numeric representation (maximum precision 38).",
    1008: "The SELECT item identified by the ORDER BY number {} contains a variable as part of the "
    "expression identifying a column position. Variables are only allowed when ordering by an "
    "expression referencing a column name.",
    1011: "The correlation name '{}' is specified multiple times in a FROM clause.",
    1012: "The correlation name '{}' has the same exposed name as table '{}'.",
    1013: 'The objects "{}" and "{}" in the FROM clause have the same exposed names. Use '
    "correlation names to distinguish them.",
    1015: f"An aggregate cannot appear in an ON clause {_UNLESS_OUTER}",
    1023: "Invalid parameter 1 specified for {}.",
    1033: "The ORDER BY clause is invalid in views, inline functions, derived tables, subqueries, "
    "and common table expressions, unless TOP, OFFSET or FOR XML is also specified.",
    1038: "An object or column name is missing or empty. For SELECT INTO statements, verify each "
    "column has a name.",
    1046: "Subqueries are not allowed in this context. Only scalar expressions are allowed.",
    1056: "The number of elements in the select list exceeds the maximum allowed number of {} "
    "elements.",
    1060: "The number of rows provided for a TOP or FETCH clauses row count parameter must be an "
    "integer.",
    1062: "The TOP N WITH TIES clause is not allowed without a corresponding ORDER BY clause.",
    1075: "RETURN statements in scalar valued functions must include an argument.",
    1087: 'Must declare the table variable "{}".',
    1702: "CREATE TABLE failed because column '{}' in table '{}' exceeds the maximum of {} "
    "columns.",
    1754: "Defaults cannot be created on the identity or computed column '{}'.",
    1767: "Foreign key '{}' references invalid table '{}'.",
    1776: "There are no primary or candidate keys in the referenced table '{}' that match the "
    "referencing column list in the foreign key '{}'.",
    1778: "Column '{}.{}' is not the same data type as referencing column '{}.{}' in foreign key "
    "'{}'.",
    1781: "Column '{}' already has a DEFAULT bound to it.",
    1902: "Cannot create more than one clustered index on table '{}'. Drop the existing clustered"
    " index '{}' before creating another.",
    1904: "The index on table '{}' has {} columns in the key list. The maximum limit for index "
    "key column list is {}.",
    1907: "Cannot recreate index '{}'. The new index definition does not match the constraint "
    "being enforced by the existing index.",
    1908: "Column '{}' is partitioning column of the index '{}'. Partition columns for a unique "
    "index must be a subset of the index key.",
    1909: "Cannot use duplicate column names in index. Column name '{}' listed more than once.",
    1911: "Column name '{}' does not exist in the target table or view.",
    1913: "The operation failed because an index or statistics with name '{}' already exists on "
    "table '{}'.",
    1921: "Invalid partition scheme '{}' specified.",
    1925: "Cannot convert a clustered index to a nonclustered index by using the DROP_EXISTING "
    "option. Drop the index '{}' first.",
    2705: "Column names in each table must be unique. Column name '{}' in table '{}' is specified "
    "more than once.",
    2714: "There is already an object named '{}' in the database.",
    2715: "Cannot find data type {}.",
    2716: "Cannot specify a column width on data type {}.",
    2726: "Partition function '{}' uses 1 columns which does not match with the number of "
    "partition columns used to partition the table or index.",
    2744: "Multiple identity columns specified for table '{}'. Only one identity column per table"
    " is allowed.",
    2749: "Identity column '{}' must be of data type int, bigint, smallint, tinyint, or decimal "
    "or numeric with a scale of 0, and constrained to be nonnullable.",
    2750: "Specified column precision {} is greater than the maximum precision of {}.",
    4101: "Aggregates on the right side of an APPLY cannot reference columns from the left side.",
    4103: '"{}": Temporary views are not allowed.',
    4104: 'The multi-part identifier "{}" could not be bound.',
    4108: "Windowed functions can only appear in the SELECT or ORDER BY clauses.",
    4109: "Windowed functions cannot be used in the context of another windowed function or "
    "aggregate.",
    4112: "The function '{}' must have an OVER clause with ORDER BY.",
    4113: "The function '{}' is not a valid windowing function, and cannot be used with the OVER "
    "clause.",
    4114: "The function '{}' takes exactly {} argument(s).",
    4115: 'The reference to column "{}" is not allowed in an argument to a TOP, OFFSET, or FETCH '
    "clause. Only references to columns at an outer scope or standalone expressions and subqueries "
    "are allowed here.",
    4121: 'Cannot find the user-defined function "{}", or the name is ambiguous.',
    4199: "Argument value {} is invalid for argument 3 of generate_series function.",
    4403: "Cannot update the view or function '{}' because it contains aggregates, or a DISTINCT "
    "or GROUP BY clause, or PIVOT or UNPIVOT operator.",
    4405: "View or function '{}' is not updatable because the modification affects multiple base "
    "tables.",
    4406: "Update or insert of view or function '{}' failed because it contains a derived or "
    "constant field.",
    4506: "Column names in each view or function must be unique. Column name '{}' in view or "
    "function '{}' is specified more than once.",
    4508: "Views or functions are not allowed on temporary tables. Table names that begin with '#' "
    "denote temporary tables.",
    4511: "Create View or Function failed because no column name was specified for column {}.",
    5308: "Windowed functions, aggregates and NEXT VALUE FOR functions do not support integer "
    "indices as ORDER BY clause expressions.",
    5309: "Windowed functions, aggregates and NEXT VALUE FOR functions do not support constants as "
    "ORDER BY clause expressions.",
    5310: "Aggregates are not allowed in the VALUES list of an INSERT statement.",
    5373: "All the input parameters should be of the same type. Supported types are tinyint, "
    "smallint, int, bigint, decimal and numeric.",
    7704: "The type '{}' is not valid for this operation.",
    7708: "Duplicate range boundary values are not allowed in partition function boundary values "
    "list. Partition boundary values at ordinal {} and {} are equal.",
    7719: "CREATE/ALTER partition function failed as only a maximum of {} partitions can be "
    "created.",
    7726: "Partition column '{}' has data type {} which is different from the partition function "
    "'{}' parameter data type {}.",
    7999: "Could not find any index named '{}' for table '{}'.",
    8101: "An explicit value for the identity column in table '{}' can only be specified when a "
    "column list is used and IDENTITY_INSERT is ON.",
    8102: "Cannot update identity column '{}'.",
    8110: "Cannot add multiple PRIMARY KEY constraints to table '{}'.",
    8111: "Cannot define PRIMARY KEY constraint on nullable column in table '{}'.",
    8116: "Argument data type {} is invalid for argument {} of {} function.",
    8117: "Operand data type NULL is invalid for {} operator.",
    8120: f"Column '{{}}' is invalid in the select list {_UNGROUPED}",
    8121: f"Column '{{}}' is invalid in the HAVING clause {_UNGROUPED}",
    8124: "Multiple columns are specified in an aggregated expression containing an outer "
    "reference. If an expression being aggregated contains an outer reference, then that outer "
    "reference must be the only column referenced in the expression.",
    8127: f'Column "{{}}" is invalid in the ORDER BY clause {_UNGROUPED}',
    8133: "At least one of the result expressions in a CASE specification must be an expression "
    "other than the NULL constant.",
    8139: "Number of referencing columns in foreign key differs from number of referenced "
    "columns, table '{}'.",
    8144: "Procedure or function {} has too many arguments specified.",
    8155: "No column name was specified for column {} of '{}'.",
    8156: "The column '{}' was specified multiple times for '{}'.",
    8158: "'{}' has more columns than were specified in the column list.",
    8159: "'{}' has fewer columns than were specified in the column list.",
    8161: "Argument {} of the {} function does not match any of the expressions in the GROUP BY "
    "clause.",
    8167: 'The type of column "{}" conflicts with the type of other columns specified in the '
    "UNPIVOT list.",
    8623: "The query processor ran out of internal resources and could not produce a query plan: "
    "the statement grows too large when its repeated parts are written out.",
    8711: "Multiple ordered aggregate functions in the same scope have mutually incompatible "
    "orderings.",
    8733: "Separator parameter for STRING_AGG must be a string literal or variable.",
    8748: "The enable_ordinal argument for string_split only supports constant values (not "
    "variables or columns).",
    10601: "Cannot specify included columns for a clustered index.",
    10709: "The number of columns for each row in a table value constructor must be the same.",
    10741: "A TOP can not be used in the same query or sub-query as a OFFSET.",
    10743: "The number of rows provided for a OFFSET clause must be an integer.",
    10744: "The number of rows provided for a FETCH clause must be greater then zero.",
    10752: "The function '{}' may not have a window frame.",
    10753: "The function '{}' must have an OVER clause.",
    10754: "The function '{}' must have a WITHIN GROUP clause with one expression.",
    10757: "The function '{}' may not have a WITHIN GROUP clause.",
    10758: "The function '{}' may not have ORDER BY in OVER clause.",
    10759: "Use of DISTINCT is not allowed with the OVER clause.",
    16208: "The function '{}' does not support IGNORE NULLS.",
}


def refusal(number: int, node: Node, *details: object) -> ProgrammingError:
    """The error of this number, at the line of `node`."""
    return ProgrammingError(_MESSAGES[number].format(*details), number, node.line)


@contextmanager
def at_line_of(node: Node) -> Iterator[None]:
    """Give a line to the errors of the layers below, which know of none."""
    try:
        yield
    except Error as error:
        error.line = error.line or node.line
        raise
