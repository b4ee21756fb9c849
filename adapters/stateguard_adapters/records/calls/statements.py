"""What a SQL statement or a filter reads or writes. What is not understood may replace anything that it names."""

from __future__ import annotations

import logging
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from stateguard import limits
from stateguard_adapters.records.names import vocabulary
from stateguard_adapters.records.values import fold, is_leaf, leaves, number, spelled

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}

_DIALECTS = ("postgres", "mysql", "sqlite", "tsql", "duckdb")
_START = re.compile(r"(?s)(?:\s|--[^\n]*\n|/\*.*?\*/|\()*([A-Za-z]+)(?![\w:=-])(?!\s*(?:[=!<>~]|in\b|is\b))")
_COMMANDS = vocabulary(
    "select with from values table show describe desc explain pragma insert replace merge upsert update delete "
    "create drop alter truncate rename begin start commit rollback call exec execute do copy load import export grant "
    "revoke set use vacuum analyze reindex refresh attach detach install lock comment checkpoint optimize kill"
)
_SHOWS_THE_SCHEMA = re.compile(
    r"(?i)\s*(?:(?:show|describe|desc)(?P<shown>(?:\s+[\w.`\"'%]+){1,8})"
    r"|pragma\s+(?:table_x?info|table_list|index_list|foreign_key_list)(?P<asked>\s*\([\w.`\"' ]+\))?)\s*;?\s*"
)
_SCHEMA_WORDS = vocabulary(
    "table tables full columns fields index indexes keys create from in like databases schemas all"
)
_EXPLAINS = re.compile(r"(?is)\s*explain\s+(?:query\s+plan\s+)?select\b[^;]*;?\s*")
# sqlglot knows the standard functions, and none but this one changes anything.
_IMPURE = vocabulary("next_value_for")
# Of those that it does not know, only these are taken to be harmless.
_PURE = re.compile(
    r"(?i)jsonb?_\w+|\w+_(?:to_jsonb?|agg)|to_\w+|printf|julianday|strftime|datetime|total|age|now|typeof|unixepoch"
    r"|duckdb_\w+s|pragma_\w+_(?:info|list)|pg_get_\w+def|version|current_database"
)
_SAME_TRUTH = ({"1", "true"}, {"0", "false"}, {"t", "1"}, {"f", "0"})
_FILTER_OPERATORS = {"$eq": "=", "$in": "=", "$ne": "!=", "$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


class Condition(NamedTuple):
    """A column that is one of some values, or that compares so with the one value."""

    column: str
    values: tuple[Any, ...]
    operator: str = "="

    def may_hold(self, value: Any) -> bool:
        """False only if a row that shows this value surely fails the condition."""
        shown = [_comparable(leaf) for _, leaf in leaves(value)]
        wanted = list(map(_comparable, self.values))
        if self.operator == "=":
            return any(_is_equal(cell, value) for cell in shown for value in wanted)
        if self.operator == "!=":
            return shown != wanted
        pair = number(shown[0] if shown else None), number(wanted[0])
        return None in pair or ORDERINGS[self.operator](*pair)

    def excludes(self, other: Condition) -> bool:
        """Whether no row can meet both."""
        is_comparable = self.column == other.column and other.operator == "="
        return is_comparable and not any(map(self.may_hold, other.values))


class Statement(NamedTuple):
    effect: Literal["read", "add", "set", "replace", "delete"]
    tables: tuple[str, ...] = ()
    #: What every row that it concerns must meet. The rest of its `WHERE` clause is left out.
    conditions: tuple[Condition, ...] = ()
    #: Each column with a value that it is given. None stands for one that is computed.
    written: tuple[tuple[str, Any], ...] = ()
    #: Whether each column of its result is the column of that name in its one table.
    has_plain_columns: bool = False
    has_every_column: bool = False


def begins_like_sql(text: str) -> bool:
    start = _START.match(text[:2000])
    return start is not None and start[1].lower() in _COMMANDS


@lru_cache(maxsize=256)
def parse(text: str) -> tuple[Statement, ...]:
    """The statements of a text."""
    if _EXPLAINS.fullmatch(text):
        return (Statement("read", ("(plan)",)),)  # no write rests on a plan
    if len(text) < 1000 and (schema := _SHOWS_THE_SCHEMA.fullmatch(text)) and not re.search(r"(?i)analy[sz]e", text):
        named = re.findall(r"\w+", (schema["shown"] or schema["asked"] or "").lower())
        return (Statement("read", tuple(word for word in named if word not in _SCHEMA_WORDS)),)
    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would print the statement
    # MySQL runs what stands in such a comment.
    is_readable = len(text) <= limits.STATEMENT_CHARACTERS and "/*!" not in text and "/*M!" not in text
    for dialect in _DIALECTS if is_readable else ():
        try:
            trees = [tree for tree in sqlglot.parse(text, read=dialect) if tree and tree.key != "semicolon"]
            if trees and not any(isinstance(tree, exp.Command) for tree in trees):
                found = [_statement(tree) for tree in trees if not isinstance(tree, exp.Transaction | exp.Commit)]
                if found and (len(trees) == 1 or any(statement.effect != "read" for statement in found)):
                    return tuple(found)
        except Exception:  # sqlglot raises more than its own errors on odd input
            continue
    unquoted = re.sub(r"'[^']*'", " ", text)
    return (Statement("replace", tuple(dict.fromkeys(re.findall(r"[^\W\d]\w*", unquoted.lower())))),)


def conditions_of(selection: Any) -> tuple[Condition, ...]:
    """The conditions of a filter: a query document, or a text such as `id = 1`."""
    if isinstance(selection, str):
        is_a_clause = re.fullmatch(r"(?is)\s*[\w.\"`]+\s*(?:[=<>!]|in\b)[^;]*", selection)
        return parse(f"DELETE FROM rows WHERE {selection}")[0].conditions if is_a_clause else ()
    found = []
    for column, test in selection.items() if isinstance(selection, dict) else ():
        if column == "$and" and isinstance(test, list):
            found += [condition for part in test if isinstance(part, dict) for condition in conditions_of(part)]
        elif not column.startswith("$") and test is not None:
            for name, operand in test.items() if isinstance(test, dict) else [("$eq", test)]:
                values = tuple(leaf for _, leaf in leaves(operand))
                if (name in _FILTER_OPERATORS or name == "$oid") and values and None not in values:
                    found.append(Condition(column.lower(), values, _FILTER_OPERATORS.get(name, "=")))
    return tuple(found)


def _comparable(leaf: Any) -> str:
    return spelled(int(leaf) if isinstance(leaf, bool) else leaf)


def _is_equal(one: str, other: str) -> bool:
    if number(one) is not None and number(other) is not None:
        return number(one) == number(other)
    # A driver may show a date with its time, or an id inside the name of its type.
    short, long = sorted((fold(one), fold(other)), key=len)
    return short == long or (len(short) >= 8 and short in long) or {short, long} in _SAME_TRUTH


def _statement(tree: Any) -> Statement:
    from sqlglot import exp

    named = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    mentioned = [table.name.lower() for table in tree.find_all(exp.Table)]
    tables = tuple(dict.fromkeys(name for name in mentioned if name not in named))
    where = tree.args.get("where")
    conditions = _conditions(where.this) if where and len(mentioned) == 1 else ()
    if any(write is not tree for write in tree.find_all(exp.Insert, exp.Update, exp.Delete, exp.Merge)):
        return Statement("replace", tables)
    if isinstance(tree, exp.Query):
        return _query(tree, tables, conditions)
    if isinstance(tree, exp.Update) and all(isinstance(pair.this, exp.Column) for pair in tree.expressions):
        written = tuple((pair.this.name, _value(pair.expression)) for pair in tree.expressions)
        return Statement("add" if all(map(_is_relative, tree.expressions)) else "set", tables, conditions, written)
    if isinstance(tree, exp.Insert):
        return _insert(tree, tables)
    if isinstance(tree, exp.Delete | exp.TruncateTable | exp.Drop):
        return Statement("delete", tables, conditions)
    only_adds = isinstance(tree, exp.Create) and not tree.args.get("replace")
    only_adds |= isinstance(tree, exp.Alter) and all(isinstance(act, exp.ColumnDef) for act in tree.args["actions"])
    return Statement("add" if only_adds else "replace", tables)


def _query(tree: Any, tables: tuple[str, ...], conditions: tuple[Condition, ...]) -> Statement:
    from sqlglot import exp

    if not _only_reads(tree):
        return Statement("replace", tables)
    if tree.find(exp.TableSample, exp.Rand, exp.Randn, exp.Uuid):
        return Statement("read", ("(none)",))  # it gives another answer each time, so no write is held to it
    is_plain = len(tables) == 1 and not any(alias.this.find(exp.Column) for alias in tree.find_all(exp.Alias))
    return Statement("read", tables or ("(none)",), conditions, (), is_plain, is_plain and tree.is_star)


def _is_relative(assignment: Any) -> bool:
    """Whether it is `n = n + 1` or the like, which builds on whatever the column holds."""
    from sqlglot import exp

    value = assignment.expression
    return (
        isinstance(value, exp.Add | exp.Sub | exp.DPipe)
        and isinstance(value.this, exp.Column)
        and value.this.name.lower() == assignment.this.name.lower()
        and isinstance(value.expression, exp.Literal)
    )


def _insert(tree: Any, tables: tuple[str, ...]) -> Statement:
    from sqlglot import exp

    rows = [row.expressions for row in tree.expression.expressions] if isinstance(tree.expression, exp.Values) else []
    columns = [column.name.lower() for column in tree.this.expressions] if isinstance(tree.this, exp.Schema) else []
    written = tuple((name, _value(value)) for row in rows for name, value in zip(columns, row, strict=False))
    conflict, alternative = tree.args.get("conflict"), str(tree.args.get("alternative") or "").upper()
    if not (alternative == "REPLACE" or tree.args.get("overwrite") or (conflict and conflict.expressions)):
        return Statement("add", tables, (), written)
    # Without a named key, any unique column may be the one that clashes.
    keys = [
        column.name.lower()
        for key in (conflict and conflict.args.get("conflict_keys")) or ()
        for column in key.find_all(exp.Column)
    ]
    conditions = [Condition(key, tuple(value for name, value in written if name == key)) for key in keys]
    return Statement(
        "replace", tables, tuple(test for test in conditions if test.values and None not in test.values), written
    )


def _only_reads(tree: Any) -> bool:
    from sqlglot import exp

    if tree.find(exp.Into, exp.Lock, exp.Command, exp.PropertyEQ, exp.WithTableHint):
        return False
    if any(column.name.lower() == "nextval" for column in tree.find_all(exp.Column)):
        return False
    return all(
        (_PURE.fullmatch(call.name) if isinstance(call, exp.Anonymous) else call.sql_name().lower() not in _IMPURE)
        and not isinstance(call.parent, exp.Dot)
        for call in tree.find_all(exp.Func)
    )


def _conditions(node: Any) -> tuple[Condition, ...]:
    from sqlglot import exp

    node = node.unnest()
    if isinstance(node, exp.And):
        return tuple(condition for part in node.flatten() for condition in _conditions(part))
    if isinstance(node, exp.Or):
        parts = [_conditions(part) for part in node.flatten()]
        if all(len(part) == 1 and (part[0].column, part[0].operator) == (parts[0][0].column, "=") for part in parts):
            return (Condition(parts[0][0].column, tuple(value for part in parts for value in part[0].values)),)
    operators = {exp.EQ: "=", exp.In: "=", exp.NEQ: "!=", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
    if type(node) not in operators or not isinstance(node.this, exp.Column):
        return ()
    values = tuple(map(_value, node.expressions if isinstance(node, exp.In) else [node.expression]))
    return (Condition(node.this.name.lower(), values, operators[type(node)]),) if values and None not in values else ()


def _value(node: Any) -> Any:
    from sqlglot import exp

    if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal):
        return "-" + node.this.this
    return node.this if isinstance(node, exp.Literal | exp.Boolean) and is_leaf(node.this) else None
