"""The grammar of statements. A statement's first word picks its rule from `_RULES`."""

from collections.abc import Callable

from headrace.errors import Error, ProgrammingError, not_supported
from headrace.syntax import lexer, procedural, statements, tree
from headrace.syntax.procedural_parser import ProceduralParser
from headrace.syntax.statements import ObjectKind, Statement

_UNSUPPORTED_STATEMENTS = frozenset(
    [
        *("READTEXT", "WRITETEXT", "UPDATETEXT", "GOTO", "WAITFOR", "OPEN", "FETCH", "CLOSE"),
        *("DEALLOCATE", "GRANT", "DENY", "REVOKE", "REVERT", "SETUSER", "SHUTDOWN"),
        *("BACKUP", "RESTORE"),
    ]
)
_CHECKS = ("NO_INFOMSGS", "ALL_ERRORMSGS", "PHYSICAL_ONLY", "DATA_PURITY", "TABLOCK")
_FILE_WORDS = ("FILE", "FILEGROUP", "LOG")
_MODULES = ("VIEW", "PROC", "PROCEDURE", "FUNCTION", "SCHEMA")
# What ALTER DATABASE may set, as none can change an answer.
_DATABASE_OPTIONS = frozenset(
    [
        *("SINGLE_USER", "MULTI_USER", "RESTRICTED_USER", "READ_WRITE", "RECOVERY", "PAGE_VERIFY"),
        *("AUTO_CLOSE", "AUTO_SHRINK", "AUTO_CREATE_STATISTICS", "AUTO_UPDATE_STATISTICS"),
        *("READ_COMMITTED_SNAPSHOT", "ALLOW_SNAPSHOT_ISOLATION", "COMPATIBILITY_LEVEL"),
        *("QUERY_STORE", "TRUSTWORTHY", "DB_CHAINING", "DELAYED_DURABILITY", "PARAMETERIZATION"),
    ]
)
_OBJECT_MODIFIERS = frozenset(
    ["UNIQUE", "CLUSTERED", "NONCLUSTERED", "COLUMNSTORE", "PARTITION", "EXTERNAL"]
)
_ISOLATION_LEVELS = {
    "READ": ("COMMITTED", "UNCOMMITTED"),
    "REPEATABLE": ("READ",),
    "SNAPSHOT": (),
    "SERIALIZABLE": (),
}


def parse(text: str) -> tuple[Statement, ...]:
    """The statements of one batch. Lines count from the start of `text`."""
    return _StatementParser(text).batch()


def parse_parameters(text: str) -> tuple[procedural.Declaration, ...]:
    """A list of parameters, as sp_executesql is given it."""
    parser = _StatementParser(text)
    parameters = parser.parameters()
    if parser.token.kind != lexer.END:
        raise parser.unexpected()
    return parameters


def parse_expression(text: str) -> tree.Expression:
    return _StatementParser(text).expression()


def parse_condition(text: str) -> tree.Condition:
    return _StatementParser(text).condition()


class _StatementParser(ProceduralParser):
    def batch(self) -> tuple[Statement, ...]:
        parsed: list[Statement] = []
        while self.token.kind != lexer.END:
            if self.accept(";"):
                continue
            if parsed and isinstance(parsed[-1], statements.Module):
                raise self.unexpected()
            parsed.append(self.statement())
        return tuple(parsed)

    def statement(self) -> Statement:
        self.statement_start = self.position
        rule = _RULES.get(self.token.word)
        if rule is None and self.position == 0 and self._at_bare_call():
            rule = _StatementParser.execute
        if rule is None:
            raise self._unknown_statement()
        return rule(self)

    def _at_bare_call(self) -> bool:
        """A batch may start with a procedure's name alone. A misspelt keyword is not that."""
        following = self.peek().kind
        is_call = self.token.word.startswith("SP_") or following in (".", lexer.VARIABLE)
        return self.token.kind == lexer.NAME and is_call

    def _unknown_statement(self) -> Error:
        word, following, line = self.token.word, self.peek(), self.token.line
        if word in _UNSUPPORTED_STATEMENTS:
            return not_supported(word, line)
        if word in ("ENABLE", "DISABLE") and following.word.isupper():
            return not_supported(f"{word} {following.word}", line)
        if self.at(self.token.word, ":") and self.token.kind == lexer.NAME:
            return not_supported("A label for GOTO", line)
        return self.unexpected()

    def _unsupported_object(self, verb: str) -> Error:
        words = [verb]
        while self.token.word in _OBJECT_MODIFIERS:
            words.append(self.advance().word)
        if not self.token.word.isupper():
            return self.unexpected()
        return not_supported(" ".join([*words, self.token.word]), self.token.line)

    def select(self) -> Statement:
        previous = self.tokens[self.position - 1].word if self.position else ";"
        if self.at("WITH") and previous not in (";", "BEGIN", "AS", "TRY", "CATCH", "ELSE"):
            raise ProgrammingError(
                "Incorrect syntax near the keyword 'with'. If this statement is a common table "
                "expression, an xmlnamespaces clause or a change tracking context clause, the "
                "previous statement must be terminated with a semicolon.",
                319,
                self.token.line,
            )
        common_tables = self.common_tables()
        if self.token.kind == "INSERT":
            return self.insert(common_tables)
        if self.token.kind in ("UPDATE", "DELETE"):
            return self.update_or_delete(common_tables)
        if self.token.kind == "MERGE":
            return self.merge(common_tables)
        query = self.query_with_into(common_tables)
        hints = self.option_clause()
        return statements.Select(*self.header(), query, self.into, hints)

    def reconfigure(self) -> Statement:
        self.advance()
        self.accept("WITH", "OVERRIDE")
        return statements.Reconfigure(*self.header())

    def dbcc(self) -> Statement:
        self.advance()
        if self.token.word in ("CHECKDB", "CHECKTABLE"):
            return self._check_database(self.advance().word == "CHECKTABLE")
        if not self.accept("SQLPERF", "("):
            raise not_supported(f"DBCC {self.token.word}", self.token.line)
        view = self.expect(lexer.STRING, lexer.UNICODE, lexer.NAME)
        if view.text.lower() != "sys.dm_os_wait_stats":
            raise not_supported(f"DBCC SQLPERF ({view.text})", view.line)
        self.expect_all(",", "CLEAR", ")")
        self.accept("WITH", "NO_INFOMSGS")
        return statements.ClearWaits(*self.header())

    def _check_database(self, is_of_table: bool) -> Statement:
        name = None
        if self.accept("("):
            if self.token.kind == lexer.NUMBER:
                if self.integer():
                    raise not_supported("DBCC of an object by its number", self.token.line)
            else:
                name = self.name() if self.token.kind == lexer.NAME else self.string()
            self.refuse("A repair or NOINDEX in DBCC CHECKDB", ",")
            self.expect(")")
        elif is_of_table:
            raise self.unexpected()
        options = self.comma_list(lambda: self.expect(*_CHECKS).word) if self.accept("WITH") else ()
        database, table = (None, name) if is_of_table else (name, None)
        return statements.CheckDatabase(*self.header(), database, table, "NO_INFOMSGS" in options)

    def _scoped_configuration(self) -> Statement:
        if not self.accept("SET", "MAXDOP", "="):
            raise not_supported("A scoped configuration other than MAXDOP", self.token.line)
        maxdop = self.maxdop()
        return statements.AlterScopedConfiguration(*self.header(), maxdop)

    def create_or_alter(self) -> Statement:
        first = self.advance()
        verb = first.kind
        if verb == "CREATE" and self.accept("OR"):
            verb = f"CREATE OR {self.expect('ALTER').kind}"
        if verb == "CREATE":
            if self.accept("DATABASE"):
                return self._create_database()
            if self.accept("TABLE"):
                return self.create_table()
            if self.token.kind in ("UNIQUE", "CLUSTERED", "NONCLUSTERED", "INDEX"):
                return self.create_index()
            if self.accept("PARTITION", "FUNCTION"):
                return self.create_partition_function()
            if self.accept("PARTITION", "SCHEME"):
                return self.create_partition_scheme()
        if verb == "ALTER" and self.accept("DATABASE", "SCOPED", "CONFIGURATION"):
            return self._scoped_configuration()
        if verb == "ALTER" and self.accept("DATABASE"):
            return self._alter_database()
        if verb == "ALTER" and self.accept("INDEX"):
            return self.alter_index()
        if verb == "ALTER" and self.accept("TABLE"):
            return self.alter_table()
        if self.token.kind not in _MODULES or (self.token.kind == "SCHEMA" and verb != "CREATE"):
            raise self._unsupported_object(verb)
        kind = self.advance().kind
        if any(token.kind != ";" for token in self.tokens[: self.statement_start]):
            message = f"'{first.kind} {kind}' must be the first statement in a query batch."
            raise ProgrammingError(message, 111, first.line)
        if kind == "SCHEMA":
            return self._create_schema()
        rule = {"VIEW": self._view, "FUNCTION": self.function}.get(kind, self.procedure)
        return rule(verb != "ALTER", verb != "CREATE")

    def _view(self, may_create: bool, may_replace: bool) -> Statement:
        name, columns = self.object_name(), self.column_names()
        self.module_options()
        self.expect("AS")
        query = self.view_query()
        self.refuse("A view WITH CHECK OPTION", "WITH", "CHECK")
        return statements.CreateView(*self.header(), name, may_create, may_replace, columns, query)

    def _create_schema(self) -> Statement:
        name = self.name()
        if self.accept("AUTHORIZATION"):
            self.name()
        self.refuse("A table or view within CREATE SCHEMA", "CREATE")
        return statements.CreateSchema(*self.header(), name)

    def _create_database(self) -> Statement:
        name = self.name()
        self.accept("CONTAINMENT", "=", "NONE")
        while self.accept("ON") or self.accept("LOG", "ON"):
            self.comma_list(self._database_file)
        self.default_collation()
        self.accept("WITH", "CATALOG_COLLATION", "=", "DATABASE_DEFAULT")
        return statements.CreateDatabase(*self.header(), name)

    def _database_file(self) -> None:
        if not self.accept("PRIMARY") and self.accept("FILEGROUP"):
            self.name()
        self.expect("(")
        while not self.accept(")"):
            self.advance()

    def _alter_database(self) -> Statement:
        name = None if self.accept("CURRENT") else self.name()
        if self.token.word in ("ADD", "REMOVE", "MODIFY") and self.peek().word in _FILE_WORDS:
            self._change_of_files()
            return statements.Upkeep(*self.header(), None, name)
        if not self.accept("SET") or self.token.word not in _DATABASE_OPTIONS:
            raise not_supported(f"ALTER DATABASE ... {self.token.word}", self.token.line)
        if not self.advance().word.endswith(("_USER", "_WRITE")):
            self.accept("=")
            self.advance()
        if not self.accept("WITH", "ROLLBACK", "IMMEDIATE"):
            self.accept("WITH", "NO_WAIT")
        return statements.Upkeep(*self.header(), None, name)

    def _change_of_files(self) -> None:
        self.advance()
        self.accept("LOG")
        self.expect("FILE", "FILEGROUP")
        if self.token.kind == lexer.NAME:
            self.advance()
            self.accept("DEFAULT")
            return
        self.comma_list(self._database_file)
        if self.accept("TO", "FILEGROUP"):
            self.name()

    def use(self) -> Statement:
        self.advance()
        name = self.name()
        return statements.Use(*self.header(), name)

    def kill(self) -> Statement:
        self.advance()
        session_id = self.integer()
        self.refuse("KILL WITH STATUSONLY", "WITH")
        return statements.Kill(*self.header(), session_id)

    def checkpoint(self) -> Statement:
        self.advance()
        return statements.Upkeep(*self.header())

    def drop(self) -> Statement:
        self.advance()
        if self.accept("INDEX"):
            if_exists = self.accept("IF", "EXISTS")
            indexes = self.comma_list(self.index_name)
            return statements.DropIndex(*self.header(), indexes, if_exists)
        kind = next((each for each in ObjectKind if self.accept(*each.value.upper().split())), None)
        kind = kind or (ObjectKind.PROCEDURE if self.accept("PROC") else None)
        if kind is None:
            raise self._unsupported_object("DROP")
        if_exists = self.accept("IF", "EXISTS")
        names = self.comma_list(self.object_name)
        return statements.Drop(*self.header(), kind, names, if_exists)

    def set_statement(self) -> Statement:
        self.advance()
        if self.token.kind == lexer.VARIABLE:
            return self.set_variable()
        if self.accept("IDENTITY_INSERT"):
            table, switch = self.object_name(), self.expect("ON", "OFF")
            return statements.SetIdentityInsert(*self.header(), table, switch.kind == "ON")
        if self.accept("TRANSACTION") or self.accept("TRAN"):
            return self._set_isolation_level()
        prefix = "STATISTICS " if self.accept("STATISTICS") else ""
        options = self.comma_list(lambda: prefix + self._option_name())
        value = self._option_value(options[0])
        return statements.SetOption(*self.header(), options, value)

    def _set_isolation_level(self) -> Statement:
        self.expect("ISOLATION")
        self.expect("LEVEL")
        level = self.expect(*_ISOLATION_LEVELS).word
        if endings := _ISOLATION_LEVELS[level]:
            level += " " + self.expect(*endings).word
        return statements.SetOption(*self.header(), ("TRANSACTION ISOLATION LEVEL",), level)

    def _option_name(self) -> str:
        if self.token.kind in ("ROWCOUNT", "TEXTSIZE"):
            return self.advance().kind
        return self.name().upper()

    def _option_value(self, option: str) -> str:
        self.refuse(f"SET {option} from a variable", lexer.VARIABLE)
        if self.accept("-"):
            return str(-self.integer())
        kinds = ("ON", "OFF", lexer.NAME, lexer.NUMBER, lexer.STRING, lexer.UNICODE, lexer.BINARY)
        if self.token.kind not in kinds:
            raise self.unexpected()
        return self.advance().text.upper()


_RULES: dict[str, Callable[[_StatementParser], Statement]] = {
    "SELECT": _StatementParser.select,
    "WITH": _StatementParser.select,
    "(": _StatementParser.select,
    "CREATE": _StatementParser.create_or_alter,
    "ALTER": _StatementParser.create_or_alter,
    "INSERT": _StatementParser.insert,
    "TRUNCATE": _StatementParser.truncate,
    "UPDATE": _StatementParser.update_or_delete,
    "DELETE": _StatementParser.update_or_delete,
    "MERGE": _StatementParser.merge,
    "BULK": _StatementParser.bulk_insert,
    "USE": _StatementParser.use,
    "KILL": _StatementParser.kill,
    "CHECKPOINT": _StatementParser.checkpoint,
    "BEGIN": _StatementParser.begin,
    "COMMIT": _StatementParser.end_transaction,
    "ROLLBACK": _StatementParser.end_transaction,
    "SAVE": _StatementParser.end_transaction,
    "IF": _StatementParser.if_statement,
    "WHILE": _StatementParser.while_statement,
    "BREAK": _StatementParser.leave_loop,
    "CONTINUE": _StatementParser.leave_loop,
    "RETURN": _StatementParser.return_statement,
    "THROW": _StatementParser.throw,
    "RAISERROR": _StatementParser.raiserror,
    "EXEC": _StatementParser.execute,
    "EXECUTE": _StatementParser.execute,
    "RECONFIGURE": _StatementParser.reconfigure,
    "DBCC": _StatementParser.dbcc,
    "DROP": _StatementParser.drop,
    "DECLARE": _StatementParser.declare,
    "SET": _StatementParser.set_statement,
    "PRINT": _StatementParser.print_statement,
}
