"""The grammar of tables, indexes and partitions."""

import re
from dataclasses import replace

from headrace.errors import ProgrammingError, not_supported
from headrace.syntax import lexer, statements, tree
from headrace.syntax.hint_parser import HintParser
from headrace.syntax.statements import ConstraintKind, IndexDefinition, Referential, Rule, Statement

# How an index is stored and locked, which cannot change an answer.
_PHYSICAL_OPTIONS = frozenset(
    [
        *("PAD_INDEX", "FILLFACTOR", "SORT_IN_TEMPDB", "STATISTICS_NORECOMPUTE", "ONLINE"),
        *("STATISTICS_INCREMENTAL", "ALLOW_ROW_LOCKS", "ALLOW_PAGE_LOCKS", "DATA_COMPRESSION"),
        *("OPTIMIZE_FOR_SEQUENTIAL_KEY", "XML_COMPRESSION"),
    ]
)
_DEFAULT_COLLATION = re.compile(r"(?i)DATABASE_DEFAULT|(SQL_)?Latin1_General_(100_|CP1_)?CI_AS")
_STORAGE_WORDS = ("PERSISTED", "SPARSE", "ROWGUIDCOL")
_CONSTRAINT_STARTS = ("CONSTRAINT", "PRIMARY", "UNIQUE", "INDEX", "CHECK", "FOREIGN", "DEFAULT")


class TableParser(HintParser):
    def create_table(self) -> Statement:
        name = self.object_name()
        elements = self.parenthesized(self.table_elements)
        placement = self._placement()
        if self.accept("TEXTIMAGE_ON"):
            self.name()
        self._index_options()
        return statements.CreateTable(*self.header(), name, elements, placement)

    def table_elements(self) -> statements.TableElements:
        line = self.token.line
        columns: list[statements.ColumnDefinition] = []
        constraints: list[IndexDefinition | Rule] = []
        while True:
            if self.token.kind in _CONSTRAINT_STARTS:
                constraints.append(self._constraint(None))
            else:
                columns.append(self._column_definition(constraints))
            if not self.accept(",") or self.token.kind == ")":
                break
        indexes = tuple(each for each in constraints if isinstance(each, IndexDefinition))
        rules = tuple(each for each in constraints if not isinstance(each, IndexDefinition))
        return statements.TableElements(line, tuple(columns), indexes, rules)

    def _column_definition(
        self, constraints: list[IndexDefinition | Rule]
    ) -> statements.ColumnDefinition:
        """Adds the column's own to `constraints`."""
        line, name = self.token.line, self.name()
        formula = None
        if self.accept("AS"):
            formula = statements.Formula(line, *self.with_source(self.expression))
        type_name, nullable, identity = None if formula else self.type_name(), None, None
        collation = ""
        while True:
            if self.accept("COLLATE"):
                collation = self.name()
            if self.accept("NOT", "FOR", "REPLICATION") or any(map(self.accept, _STORAGE_WORDS)):
                continue
            if self.token.kind in ("NULL", "NOT"):
                if nullable is not None:
                    message = f"Multiple NULL constraints were specified for column '{name}'."
                    raise ProgrammingError(message, 8150, line)
                nullable = not self.accept("NOT")
                self.expect("NULL")
            elif self.accept("IDENTITY"):
                identity = self.parenthesized(self._seed_and_step) if self.at("(") else (1, 1)
            elif self.token.kind in (*_CONSTRAINT_STARTS, "REFERENCES"):
                constraints.append(self._constraint(name))
            else:
                return statements.ColumnDefinition(
                    line, name, type_name, nullable, identity, formula, collation
                )

    def default_collation(self) -> None:
        """An optional COLLATE clause, of a database, where only the default will do."""
        if self.accept("COLLATE") and not _DEFAULT_COLLATION.fullmatch(name := self.name()):
            raise not_supported(f"A database under the collation {name}", self.offender.line)

    def _seed_and_step(self) -> tuple[int, int]:
        seed = -self.integer() if self.accept("-") else self.integer()
        self.expect(",")
        return seed, -self.integer() if self.accept("-") else self.integer()

    def _constraint(self, column: str | None) -> IndexDefinition | Rule:
        line = self.token.line
        if self.accept("INDEX"):
            return self._table_index(column, self.name(), None)
        name = self.name() if self.accept("CONSTRAINT") else None
        if self.accept("DEFAULT"):
            value, text = self.with_source(self.expression)
            if column is None:
                self.expect("FOR")
            owner = column or self.name()
            fills = self.accept("WITH", "VALUES")
            return statements.DefaultDefinition(line, name, owner, value, text, fills)
        if self.accept("CHECK"):
            self.accept("NOT", "FOR", "REPLICATION")
            condition, text = self.with_source(lambda: self.parenthesized(self.condition))
            return statements.CheckDefinition(line, name, condition, text)
        if self.accept("FOREIGN", "KEY") or self.at("REFERENCES"):
            return self._foreign_key(column, name)
        if self.accept("PRIMARY", "KEY"):
            return self._table_index(column, name, ConstraintKind.PRIMARY_KEY)
        self.expect("UNIQUE")
        return self._table_index(column, name, ConstraintKind.UNIQUE)

    def _foreign_key(self, column: str | None, name: str | None) -> Rule:
        own = (column,) if column and not self.at("(") else self.parenthesized_list(self.name)
        line = self.expect("REFERENCES").line
        parent, parent_columns = self.object_name(), self.column_names()
        actions = dict.fromkeys(["DELETE", "UPDATE"], Referential.NO_ACTION)
        while self.accept("ON"):
            event = self.expect(*actions).kind
            action = next((each for each in Referential if self.accept(*each.value.split())), None)
            if action is None:
                raise self.unexpected()
            actions[event] = action
        self.accept("NOT", "FOR", "REPLICATION")
        return statements.ForeignKeyDefinition(
            line, name, own, parent, parent_columns, actions["DELETE"], actions["UPDATE"]
        )

    def _table_index(
        self, column: str | None, name: str | None, constraint: ConstraintKind | None
    ) -> IndexDefinition:
        line, unique = self.token.line, constraint is not None or self.accept("UNIQUE")
        clustered = self._clustering()
        is_implied = column is not None and self.token.kind != "("
        keys = (statements.KeyColumn(line, column or "", False),) if is_implied else self._keys()
        return self._index_tail(IndexDefinition(line, name, keys, unique, clustered, constraint))

    def alter_table(self) -> Statement:
        table = self.object_name()
        checking = self.expect("CHECK", "NOCHECK").kind if self.accept("WITH") else None
        if self.accept("ADD"):
            elements = self.table_elements()
            return statements.AddToTable(*self.header(), table, elements, checking != "NOCHECK")
        if self.accept("ALTER", "COLUMN"):
            constraints: list[IndexDefinition | Rule] = []
            column = self._column_definition(constraints)
            if constraints or column.identity or column.formula:
                raise lexer.incorrect_syntax(column.name, column.line)
            return statements.AlterColumn(*self.header(), table, column)
        if self.accept("DROP"):
            are_columns = not self.accept("CONSTRAINT") and self.accept("COLUMN")
            if_exists, names = self.accept("IF", "EXISTS"), self.comma_list(self.name)
            return statements.DropFromTable(*self.header(), table, names, are_columns, if_exists)
        if self.token.kind not in ("CHECK", "NOCHECK"):
            raise not_supported(f"ALTER TABLE ... {self.token.word}", self.token.line)
        enables = self.advance().kind == "CHECK"
        self.expect("CONSTRAINT")
        names = () if self.accept("ALL") else self.comma_list(self.name)
        return statements.SwitchConstraints(
            *self.header(), table, names, enables, checking == "CHECK"
        )

    def create_index(self) -> Statement:
        line, unique = self.token.line, self.accept("UNIQUE")
        clustered = self._clustering()
        self.expect("INDEX")
        name = self.name()
        self.expect("ON")
        table = self.object_name()
        index = self._index_tail(IndexDefinition(line, name, self._keys(), unique, clustered))
        return statements.CreateIndex(*self.header(), table, index)

    def alter_index(self) -> Statement:
        """No index is ever fragmented."""
        if not self.accept("ALL"):
            self.name()
        self.expect("ON")
        table = self.object_name()
        if not (self.accept("REBUILD") or self.accept("REORGANIZE")):
            raise not_supported(f"ALTER INDEX ... {self.token.word}", self.token.line)
        self._index_options()
        return statements.Upkeep(*self.header(), table)

    def _clustering(self) -> bool | None:
        is_said = self.token.kind in ("CLUSTERED", "NONCLUSTERED")
        clustered = self.advance().kind == "CLUSTERED" if is_said else None
        self.refuse("A columnstore index", "COLUMNSTORE")
        return clustered

    def _keys(self) -> tuple[statements.KeyColumn, ...]:
        def key() -> statements.KeyColumn:
            line, name = self.token.line, self.name()
            return statements.KeyColumn(line, name, not self.accept("ASC") and self.accept("DESC"))

        return self.parenthesized_list(key)

    def _index_tail(self, index: IndexDefinition) -> IndexDefinition:
        included = self.parenthesized_list(self.name) if self.accept("INCLUDE") else ()
        self.refuse("A filtered index", "WHERE")
        options = self._index_options()
        return replace(
            index,
            included=included,
            maxdop=options.get("MAXDOP"),
            drop_existing=bool(options.get("DROP_EXISTING")),
            placement=self._placement(),
        )

    def _index_options(self) -> dict[str, int]:
        if self.accept("WITH", "FILLFACTOR", "="):
            self.integer()
        elif self.at("WITH", "("):
            self.advance()
            return dict(self.parenthesized_list(self._index_option))
        return {}

    def _index_option(self) -> tuple[str, int]:
        option = self.advance()
        self.expect("=")
        if option.word == "MAXDOP":
            return option.word, self.maxdop()
        is_on = self.expect("ON", "OFF", "NONE", "ROW", "PAGE", lexer.NUMBER).word != "OFF"
        if is_on and option.word not in _PHYSICAL_OPTIONS and option.word != "DROP_EXISTING":
            raise not_supported(f"The option {option.word}", option.line)
        return option.word, is_on

    def _placement(self) -> statements.Placement | None:
        if not self.accept("ON"):
            return None
        line, name = self.token.line, self._filegroup()
        has_column = self.token.kind == "(" and not self.at_query_in_parentheses()
        return statements.Placement(
            line, name, self.parenthesized(self.name) if has_column else None
        )

    def _filegroup(self) -> str:
        return self.advance().text if self.token.kind == lexer.STRING else self.name()

    def create_partition_function(self) -> Statement:
        name, type_name = self.name(), self.parenthesized(self.type_name)
        self.expect_all("AS", "RANGE")
        range_right = not self.accept("LEFT") and self.accept("RIGHT")
        self.expect_all("FOR", "VALUES", "(")
        boundaries = () if self.token.kind == ")" else self.comma_list(self.expression)
        self.expect(")")
        return statements.CreatePartitionFunction(
            *self.header(), name, type_name, range_right, boundaries
        )

    def create_partition_scheme(self) -> Statement:
        name = self.name()
        self.expect_all("AS", "PARTITION")
        function, all_to = self.name(), self.accept("ALL")
        self.expect("TO")
        filegroups = self.parenthesized_list(self._filegroup)
        return statements.CreatePartitionScheme(*self.header(), name, function, filegroups, all_to)

    def index_name(self) -> statements.IndexName:
        """`index ON table`, or the older `table.index`."""
        name = self.object_name()
        if len(name.parts) > 1:
            return statements.IndexName(
                name.line, tree.ObjectName(name.line, name.parts[:-1]), name.base
            )
        self.expect("ON")
        return statements.IndexName(name.line, self.object_name(), name.base)

    def truncate(self) -> Statement:
        self.expect_all("TRUNCATE", "TABLE")
        name = self.object_name()
        self.refuse("TRUNCATE TABLE WITH PARTITIONS", "WITH", "(")
        return statements.TruncateTable(*self.header(), name)
