"""Conditions under which a change is fine, such as `stock >= quantity`. They are parsed, and never run as code."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from stateguard_adapters.records.calls.statements import ORDERINGS
from stateguard_adapters.records.values import leaves, number, spelled

_SIDE = r"""\s*("[^"\\]*"|'[^']*'|-?\d+(?:\.\d+)?|[A-Za-z_][\w.\[\]-]*)\s*"""
_CONDITION = re.compile(rf"{_SIDE}(==|!=|>=|<=|>|<){_SIDE}")
ARGUMENT = "args."


class Undecidable(ValueError):
    """A condition that is malformed, or that lacks a value to compare."""


def parse(condition: str) -> tuple[str, str, str]:
    """Its two sides, with the operator between them."""
    if not (found := _CONDITION.fullmatch(condition)):
        raise Undecidable(f"'{condition}' is not one comparison, such as stock >= quantity")
    return found[1], found[2], found[3]


def is_a_name(side: str) -> bool:
    return side[0] not in "\"'-" and not side[0].isdigit() and side not in ("true", "false", "null")


def hold(conditions: Sequence[str], thing: Any, arguments: dict[str, Any]) -> bool:
    """Whether each holds. A name is a field of the thing as it is now, or else an argument of the write."""
    for condition in conditions:
        left, operator, right = parse(condition)
        for first in _values(left, thing, arguments):
            for second in _values(right, thing, arguments):
                if not _compare(condition, first, operator, second):
                    return False
    return True


def _values(side: str, thing: Any, arguments: dict[str, Any]) -> list[Any]:
    if not is_a_name(side):
        return [side[1:-1] if side[0] == "'" else json.loads(side)]
    path = tuple(side.removeprefix(ARGUMENT).replace("[]", "").split("."))
    for tree in [arguments] if side.startswith(ARGUMENT) else [thing, arguments]:
        if found := [leaf for steps, leaf in leaves(tree) if steps == path]:
            return found
    raise Undecidable(f"neither the reply nor the call has a value for '{side}'")


def _compare(condition: str, first: Any, operator: str, second: Any) -> bool:
    numbers = number(first), number(second)
    if operator not in ORDERINGS:
        return (spelled(first) == spelled(second) if None in numbers else numbers[0] == numbers[1]) == (
            operator == "=="
        )
    if None in numbers:
        raise Undecidable(f"'{condition}' compares a value that is not a number")
    return bool(ORDERINGS[operator](*numbers))
