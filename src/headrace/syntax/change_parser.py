"""The grammar of INSERT, UPDATE, DELETE, MERGE and BULK INSERT."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from headrace.errors import ProgrammingError, not_supported
from headrace.syntax import lexer, statements, tree
from headrace.syntax.statements import Action, Match, Statement, When
from headrace.syntax.table_parser import TableParser
from headrace.types.collation import equality_key

MAX_INSERTED_ROWS = 1000

_ALLOWED_ACTIONS = {
    Match.BOTH: (Action.UPDATE, Action.DELETE),
    Match.ONLY_SOURCE: (Action.INSERT,),
    Match.ONLY_TARGET: (Action.UPDATE, Action.DELETE),
}


class ChangeParser(TableParser):
    @abstractmethod
    def execute(self) -> statements.Execute: ...

    def insert(self, common_tables: tuple[tree.CommonTable, ...] = ()) -> Statement:
        self.advance()
        if self.accept("BULK"):
            return self._insert_bulk()
        self.refuse("INSERT TOP", "TOP")
        self.accept("INTO")
        table, columns, outputs = self._target(), self.column_names(), self._outputs()
        source: tree.Query | statements.ValueRows | statements.Execute
        line = self.token.line
        if self.token.kind in ("EXEC", "EXECUTE"):
            source = self.execute()
        elif self.accept("DEFAULT", "VALUES"):
            source = statements.ValueRows(line, ((),))
        elif self.accept("VALUES"):
            source = statements.ValueRows(line, self._inserted_rows(), common_tables)
        else:
            source = replace(self.query(outermost=True), common_tables=common_tables)
        hints = self.option_clause()
        return statements.Insert(*self.header(), table, columns, source, hints, outputs)

    def _inserted_rows(self) -> tuple[tuple[tree.Expression | None, ...], ...]:
        line = self.token.line
        rows = self.comma_list(lambda: self.parenthesized_list(self.value_or_default))
        if len(rows) > MAX_INSERTED_ROWS:
            raise ProgrammingError(
                "The number of row value expressions in the INSERT statement exceeds the maximum "
                f"allowed number of {MAX_INSERTED_ROWS} row values.",
                10738,
                line,
            )
        return rows

    def _target(self) -> tree.ObjectName:
        name = self.table_name()
        if self.accept("WITH"):
            self.table_hints()
        return name

    def _outputs(self) -> tuple[statements.Output, ...]:
        """At most one that has INTO, and then at most one that has not."""
        outputs: list[statements.Output] = []
        while len(outputs) < 2 and all(each.into for each in outputs) and self.accept("OUTPUT"):
            line, items = self.token.line, self.comma_list(self.select_item)
            into = self.table_name() if not outputs and self.accept("INTO") else None
            outputs.append(
                statements.Output(line, items, into, self.column_names() if into else ())
            )
        return tuple(outputs)

    def update_or_delete(self, common_tables: tuple[tree.CommonTable, ...] = ()) -> Statement:
        verb = self.advance()
        if verb.kind == "UPDATE" and self.accept("STATISTICS"):
            return self._update_statistics()
        top = self.top()
        if verb.kind == "DELETE":
            self.accept("FROM")
        name = self._target()
        clause = self._set_clause() if verb.kind == "UPDATE" else When(verb.line, Action.DELETE)
        outputs = self._outputs()
        sources = self.comma_list(self.source) if self.accept("FROM") else ()
        self.refuse("A cursor", "WHERE", "CURRENT")
        condition = self.condition() if self.accept("WHERE") else None
        hints = self.option_clause()
        target = _target_among(sources, name)
        if target is None:
            target = tree.NamedTable(name.line, name, None)
            sources = (target, *sources)
        return statements.Change(
            *self.header(),
            verb.kind,
            common_tables,
            top,
            target,
            sources,
            condition,
            (clause,),
            outputs,
            hints,
        )

    def _update_statistics(self) -> Statement:
        table = self.object_name()
        if self.token.kind == lexer.NAME and not self.at("THROW"):
            self.advance()
        self.accept("WITH", "FULLSCAN")
        return statements.Upkeep(*self.header(), table)

    def _set_clause(self) -> When:
        line = self.expect("SET").line
        columns, values = zip(*self.comma_list(self._assignment), strict=True)
        return When(line, Action.UPDATE, columns, values)

    def _assignment(self) -> tuple[str, tree.Expression | None]:
        self.refuse("Assigning to a variable in an UPDATE", lexer.VARIABLE)
        column = tree.ColumnName(self.token.line, self.dotted_name())
        if self.token.kind == "(":
            raise not_supported(f"The method {column.parts[-1]} in an UPDATE", column.line)
        is_default = self.accept("=", "DEFAULT")
        return column.parts[-1], None if is_default else self.assigned_value(column)

    def merge(self, common_tables: tuple[tree.CommonTable, ...] = ()) -> Statement:
        self.advance()
        top = self.top()
        self.accept("INTO")
        name = self._target()
        alias = None if self.at("USING") else self.alias(with_columns=False)
        self.expect("USING")
        target, source = tree.NamedTable(name.line, name, alias), self.source()
        self.expect("ON")
        condition, clauses = self.condition(), [self._when([])]
        while self.token.kind == "WHEN":
            clauses.append(self._when(clauses))
        outputs, hints = self._outputs(), self.option_clause()
        if self.token.kind != ";":
            message = "A MERGE statement must be terminated by a semi-colon (;)."
            raise ProgrammingError(message, 10713, self.offender.line)
        return statements.Change(
            *self.header(),
            "MERGE",
            common_tables,
            top,
            target,
            (target, source),
            condition,
            tuple(clauses),
            outputs,
            hints,
        )

    def _when(self, earlier: Sequence[When]) -> When:
        line, match = self.expect("WHEN").line, Match.BOTH
        if self.accept("NOT", "MATCHED"):
            by = self.expect("TARGET", "SOURCE").word if self.accept("BY") else "TARGET"
            match = Match.ONLY_SOURCE if by == "TARGET" else Match.ONLY_TARGET
        else:
            self.expect("MATCHED")
        condition = self.condition() if self.accept("AND") else None
        self.expect("THEN")
        clause = When(line, Action(self.expect("INSERT", "UPDATE", "DELETE").kind))
        if clause.action is Action.UPDATE:
            clause = self._set_clause()
        elif clause.action is Action.INSERT and not self.accept("DEFAULT", "VALUES"):
            columns = self.column_names()
            self.expect("VALUES")
            values = self.parenthesized_list(self.value_or_default)
            clause = When(line, Action.INSERT, columns, values)
        clause = replace(clause, match=match, condition=condition)
        _check_clause(clause, [each for each in earlier if each.match is match])
        return clause

    def bulk_insert(self) -> Statement:
        self.expect_all("BULK", "INSERT")
        table = self.object_name()
        self.expect("FROM")
        path = self.string()
        options = self.parenthesized_list(self._bulk_option) if self.accept("WITH") else ()
        return statements.BulkInsert(*self.header(), table, path, options)

    def _insert_bulk(self) -> Statement:
        def column() -> str:
            name = self.name()
            self.type_name()  # The rows come with types of their own.
            if self.accept("COLLATE"):
                self.name()
            if not self.accept("NOT", "NULL"):
                self.accept("NULL")
            return name

        def sort_key() -> None:
            self.name()
            if not self.accept("ASC"):
                self.accept("DESC")

        def option() -> str:
            if self.accept("ORDER"):
                self.parenthesized_list(sort_key)
                return "ORDER"
            return self._bulk_option()[0]

        table, columns = self.object_name(), self.parenthesized_list(column)
        options = self.parenthesized_list(option) if self.accept("WITH") else ()
        return statements.InsertBulk(*self.header(), table, columns, "KEEP_NULLS" in options)

    def _bulk_option(self) -> tuple[str, str | int | bool]:
        self.refuse("The BULK INSERT option ORDER", "ORDER")
        name = self.name().upper()
        if not self.accept("="):
            return name, True
        return name, self.integer() if self.token.kind == lexer.NUMBER else self.string()


def _check_clause(clause: When, alike: Sequence[When]) -> None:
    action, match = clause.action.value, clause.match.value
    if clause.action not in _ALLOWED_ACTIONS[clause.match]:
        message = f"An action of type '{action}' is not allowed in the '{match}' clause"
        raise ProgrammingError(f"{message} of a MERGE statement.", 10711, clause.line)
    if any(each.action is clause.action for each in alike):
        message = f"An action of type '{match}' cannot appear more than once in a '{action}' clause"
        raise ProgrammingError(f"{message} of a MERGE statement.", 10714, clause.line)
    if any(each.condition is None for each in alike):
        raise ProgrammingError(
            f"In a MERGE statement, a '{match}' clause with a search condition cannot appear "
            f"after a '{match}' clause with no search condition.",
            5324,
            clause.line,
        )


def _named_tables(sources: Sequence[tree.Source]) -> Iterator[tree.NamedTable]:
    for source in sources:
        if isinstance(source, tree.Join):
            yield from _named_tables((source.left, source.right))
        elif isinstance(source, tree.NamedTable):
            yield source


def _target_among(sources: Sequence[tree.Source], name: tree.ObjectName) -> tree.NamedTable | None:
    """The source that has `name` for its alias, or else the one source that is that table."""

    def key(table: tree.ObjectName) -> list[str]:
        return [equality_key(part or "dbo") for part in ("", *table.parts)[-2:]]

    for source in sources:
        if isinstance(source, tree.DerivedTable) and source.alias.name.lower() == str(name).lower():
            raise not_supported("Changing a derived table", name.line)
    tables = list(_named_tables(sources))
    for table in tables:
        if table.alias and equality_key(table.alias.name) == equality_key(str(name)):
            return table
    same = [table for table in tables if key(table.name) == key(name)]
    plain = [table for table in same if table.alias is None]
    if len(plain or same) > 1:
        raise ProgrammingError(f"The table '{name}' is ambiguous.", 8154, name.line)
    return next(iter(plain or same), None)
