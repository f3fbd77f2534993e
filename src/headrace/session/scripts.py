"""Scripts to batches to statements, remembered so that a repeated script is not read again."""

from headrace import syntax
from headrace.errors import Error
from headrace.lru import LruCache
from headrace.nesting import deep_recursion
from headrace.session.failures import reported_at
from headrace.syntax import Batch
from headrace.syntax.lexer import tokenize
from headrace.syntax.procedural import Declaration, Declare, SetVariable
from headrace.syntax.statements import Statement

# A tree takes some tens of bytes for each character of its text.
_CACHED_CHARACTERS = 500_000
_LEAST_WEIGHT = 500

_UNCLOSED_TEXT_ERRORS = (105, 113)
_NEXT_LINE = "next"  # Added to a script, it is a batch of its own only after a GO.

_batches: LruCache[list[Batch]] = LruCache(_CACHED_CHARACTERS)
_parameters: LruCache[tuple[Declaration, ...]] = LruCache(_CACHED_CHARACTERS)
_statements: LruCache[tuple[Statement, ...]] = LruCache(_CACHED_CHARACTERS)


def batches_of(script: str) -> list[Batch]:
    batches = _batches.get(script)
    if batches is None:
        batches = syntax.split_batches(script)
        _batches.put(script, batches, max(len(script), _LEAST_WEIGHT))
    return batches


def statements_of(batch: Batch) -> tuple[Statement, ...]:
    statements = _statements.get(batch.text)
    if statements is None:
        with reported_at(1, batch.first_line), deep_recursion:
            statements = syntax.parse(batch.text)
        _statements.put(batch.text, statements, max(len(batch.text), _LEAST_WEIGHT))
    return statements


def parameters_of(text: str) -> tuple[Declaration, ...]:
    parameters = _parameters.get(text)
    if parameters is None:
        parameters = syntax.parse_parameters(text)
        _parameters.put(text, parameters, max(len(text), _LEAST_WEIGHT))
    return parameters


def is_complete(script: str) -> bool:
    """Whether a shell should run what has been typed: it ends with GO or with a semicolon.

    A variable lasts for one batch, so the semicolon of a statement that sets one does not count.
    """
    batches = syntax.split_batches(f"{script}\n{_NEXT_LINE}")
    if batches[-1].text == _NEXT_LINE:
        return True
    batch = Batch(batches[-1].text.removesuffix(_NEXT_LINE), 1)
    try:
        if [token.kind for token in tokenize(batch.text)[-2:-1]] != [";"]:
            return False
        statements = statements_of(batch)
    except Error as error:
        return error.number not in _UNCLOSED_TEXT_ERRORS
    return not (statements and isinstance(statements[-1], Declare | SetVariable))
