"""The grammar of the FROM clause."""

from headrace.errors import ProgrammingError, not_supported
from headrace.plan.common import JoinAlgorithm
from headrace.syntax import lexer, tree
from headrace.syntax.expression_parser import ExpressionParser
from headrace.syntax.tree import JoinKind

# Locks and access paths: none can change what a query over immutable tables returns.
_HARMLESS_TABLE_HINTS = frozenset(
    [
        *("NOLOCK", "READUNCOMMITTED", "READCOMMITTED", "READCOMMITTEDLOCK", "REPEATABLEREAD"),
        *("SERIALIZABLE", "HOLDLOCK", "SNAPSHOT", "READPAST", "NOWAIT", "FORCESCAN"),
        *("ROWLOCK", "PAGLOCK", "TABLOCK", "TABLOCKX", "UPDLOCK", "XLOCK"),
    ]
)
_JOIN_WORDS = {
    "INNER": JoinKind.INNER,
    "LEFT": JoinKind.LEFT,
    "RIGHT": JoinKind.RIGHT,
    "FULL": JoinKind.FULL,
}
_UNSUPPORTED_ROWSETS = frozenset(
    ["OPENQUERY", "OPENDATASOURCE", "OPENXML", "OPENJSON", "CONTAINSTABLE", "FREETEXTTABLE"]
)
_STRINGS = (lexer.STRING, lexer.UNICODE)


class SourceParser(ExpressionParser):
    def source(self) -> tree.Source:
        """A table and all that is joined to it, up to a comma."""
        source = self._table()
        while True:
            line = self.token.line
            self.refuse("TABLESAMPLE", "TABLESAMPLE")
            if self.token.kind in ("PIVOT", "UNPIVOT"):
                source = self._pivot(source)
                continue
            kind = self._join_kind()
            if kind is None:
                return source
            if kind in (JoinKind.CROSS, JoinKind.CROSS_APPLY, JoinKind.OUTER_APPLY):
                source = tree.Join(line, kind, source, self._table(), None)
            else:
                is_hinted = self.token.word in JoinAlgorithm.__members__
                algorithm = JoinAlgorithm[self.advance().word] if is_hinted else None
                self.refuse("The join hint REMOTE", "REMOTE")
                self.expect("JOIN")
                # In `a JOIN b JOIN c ON x ON y`, the right side of the first join is the second.
                right = self.nested(self.source)
                self.expect("ON")
                source = tree.Join(line, kind, source, right, self.condition(), algorithm)

    def _pivot(self, source: tree.Source) -> tree.Source:
        keyword = self.advance()
        self.expect("(")
        value = self.operand() if keyword.kind == "PIVOT" else self.name()
        self.expect("FOR")
        column = tree.ColumnName(self.token.line, self.dotted_name())
        self.expect("IN")
        names = self.parenthesized_list(self.name)
        self.expect(")")
        if isinstance(value, str):
            alias = self._required_alias()
            return tree.Unpivot(keyword.line, source, value, column.parts[-1], names, alias)
        if not isinstance(value, tree.FunctionCall) or len(value.arguments) != 1:
            raise lexer.incorrect_syntax("FOR", keyword.line)
        return tree.Pivot(keyword.line, source, value, column, names, self._required_alias())

    def _join_kind(self) -> JoinKind | None:
        """Takes all of an APPLY or CROSS JOIN, and of another join what precedes its hint."""
        if self.token.kind == "JOIN":
            return JoinKind.INNER
        if self.accept("CROSS"):
            is_join = self.expect("JOIN", "APPLY").word == "JOIN"
            return JoinKind.CROSS if is_join else JoinKind.CROSS_APPLY
        if self.accept("OUTER"):
            self.expect("APPLY")
            return JoinKind.OUTER_APPLY
        if self.token.kind not in _JOIN_WORDS:
            return None
        kind = _JOIN_WORDS[self.advance().kind]
        if kind is not JoinKind.INNER:
            self.accept("OUTER")
        return kind

    def _table(self) -> tree.Source:
        token = self.token
        if token.kind == "(":
            return self._table_in_parentheses()
        if token.kind in _STRINGS:
            return tree.OpenRowset(token.line, (self.string(),), (), None, self.alias())
        if token.kind == "OPENROWSET":
            return self._openrowset()
        if token.kind == lexer.VARIABLE:
            return tree.NamedTable(token.line, self.table_name(), self.alias(with_columns=False))
        if token.word in _UNSUPPORTED_ROWSETS and self.peek().kind == "(":
            raise not_supported(token.word, token.line)
        name = self.object_name()
        self.refuse("FOR SYSTEM_TIME", "FOR", "SYSTEM_TIME")
        if self.token.kind == "(" and not (self._at_hints() or self.at_query_in_parentheses()):
            arguments = self.routine_arguments()
            return tree.TableFunction(token.line, name, arguments, self.alias())
        if self._at_hints():
            self.table_hints()
        alias = self.alias(with_columns=False)
        if self.at("WITH", "("):
            self.advance()
            self.table_hints()
        elif self._at_hints():
            self.table_hints()
        return tree.NamedTable(token.line, name, alias)

    def table_name(self) -> tree.ObjectName:
        if self.token.kind == lexer.VARIABLE:
            return tree.ObjectName(self.token.line, (self.advance().text,))
        return self.object_name()

    def _table_in_parentheses(self) -> tree.Source:
        line = self.token.line
        if self.at_query_in_parentheses():
            return tree.DerivedTable(line, self.subquery(), self._required_alias())
        if self.peek().kind == "VALUES":
            return tree.ValuesTable(line, self.parenthesized(self._rows), self._required_alias())
        return self.parenthesized(self._joined_tables)

    def _joined_tables(self) -> tree.Source:
        source = self.source()
        if not isinstance(source, tree.Join):
            raise self.unexpected()
        return source

    def _rows(self) -> tuple[tuple[tree.Expression, ...], ...]:
        self.expect("VALUES")
        return self.comma_list(lambda: self.parenthesized_list(self.expression))

    def alias(self, with_columns: bool = True) -> tree.Alias | None:
        if self.at("WINDOW") and self.peek(2).kind == "AS":
            raise not_supported("The WINDOW clause", self.token.line)
        if not self.accept("AS") and self.token.kind != lexer.NAME:
            return None
        return tree.Alias(self.token.line, self.name(), self.column_names() if with_columns else ())

    def _required_alias(self) -> tree.Alias:
        alias = self.alias()
        if alias is None:
            raise self.unexpected()
        return alias

    def _at_hints(self) -> bool:
        """Whether hints come next in their older form, without WITH."""
        return self.token.kind == "(" and self.peek().word in _HARMLESS_TABLE_HINTS

    def table_hints(self) -> None:
        self.expect("(")
        while True:
            hint = self.token
            if hint.word in ("INDEX", "FORCESEEK", "NOEXPAND"):
                raise not_supported(f"The table hint {hint.word}", hint.line)
            if hint.word not in _HARMLESS_TABLE_HINTS:
                message = f'"{self.name()}" is not a recognized table hints option.'
                raise ProgrammingError(message, 321, hint.line)
            self.advance()
            if self.accept(")"):
                return
            self.accept(",")

    def string(self) -> str:
        return self.expect(*_STRINGS).text

    def file_target(self) -> tree.OpenRowset | None:
        """A file after INTO, written as one is after FROM."""
        line = self.token.line
        if self.token.kind in _STRINGS:
            return tree.OpenRowset(line, (self.string(),), (), None, None)
        if self.token.kind != "OPENROWSET":
            return None
        target = self._openrowset()
        if len(target.paths) > 1 or target.columns or target.alias:
            raise not_supported("Writing several files, or one with WITH or an alias,", line)
        return target

    def _openrowset(self) -> tree.OpenRowset:
        line = self.advance().line
        self.expect("(")
        if not self.accept("BULK"):
            raise not_supported("OPENROWSET without BULK", line)
        paths = self.parenthesized_list(self.string) if self.at("(") else (self.string(),)
        options = self.comma_list(self._rowset_option) if self.accept(",") else ()
        self.expect(")")
        columns = self.parenthesized_list(self._rowset_column) if self.accept("WITH") else None
        return tree.OpenRowset(line, paths, options, columns, self.alias())

    def _rowset_option(self) -> tuple[str, str | int | bool]:
        if self.token.word in ("SINGLE_BLOB", "SINGLE_CLOB", "SINGLE_NCLOB", "ORDER"):
            raise not_supported(f"The OPENROWSET option {self.token.word}", self.token.line)
        name = self.name().upper()
        self.expect("=")
        if self.token.word in ("TRUE", "FALSE"):
            return name, self.advance().word == "TRUE"
        return name, self.integer() if self.token.kind == lexer.NUMBER else self.string()

    def _rowset_column(self) -> tree.RowsetColumn:
        line = self.token.line
        name, type_name = self.name(), self.type_name()
        self.refuse("COLLATE", "COLLATE")
        self.refuse("A JSON path in OPENROWSET", lexer.STRING)
        ordinal = self.integer() if self.token.kind == lexer.NUMBER else None
        return tree.RowsetColumn(line, name, type_name, ordinal)
