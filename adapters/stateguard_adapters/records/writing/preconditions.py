"""Give a write the version that was just verified, so that the server itself closes the last window. No I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.names import names_a_key
from stateguard_adapters.records.replies.decoding.data import as_data, as_yaml
from stateguard_adapters.records.replies.trees import Path, fields_of, steps
from stateguard_adapters.records.values import Json, is_empty, is_leaf, spelled

CONFLICT = re.compile(r"(?i)\b4(?:09|12)\b|conflict|precondition|does not match|mismatch|(?:was|been) modified|stale")


def is_of_the_same_place(read: ParsedCall, write: ParsedCall) -> bool:
    """False if the read and the write give one argument different values, as they do for two branches."""
    shared = (read.arguments.keys() & write.arguments.keys()) - set((write.selector or ())[:1])
    return all(
        spelled(read.arguments[name]) == spelled(write.arguments[name])
        for name in shared
        if name in write.required and is_leaf(write.arguments[name])
    )


def filled(arguments: Json, schemas: Json, wanted: Mapping[str, str], things: Sequence[Any]) -> Json | None:
    """The arguments with each missing precondition; None if there is none to add. `wanted` is the rule's table."""
    result = arguments
    for argument, field in wanted.items():
        if steps(argument)[0] in schemas:
            result = _with(
                result, steps(argument), _Versions(things, steps(field), schemas.get(argument, {}).get("type"))
            )
    return None if result == arguments else result


class _Versions:
    """The value of one field in each thing that was verified."""

    def __init__(self, things: Sequence[Any], field: Path, wanted_type: object) -> None:
        self._field = field
        self._type = wanted_type
        self._things = [fields for thing in things if len((fields := fields_of(thing)).get(field, ())) == 1]

    def value(self, document: Any = None) -> Any:
        """The version, or None. Of several documents, each gets that of the thing which has its names."""
        names = {
            path: values
            for path, values in fields_of(document).items()
            if path and len(path) <= len(self._field) and (names_a_key(path[-1]) or len(path) == 1) and len(values) == 1
        }
        for fields in self._things:
            if all(
                list(map(spelled, fields.get(path, values))) == list(map(spelled, values))
                for path, values in names.items()
            ):
                [value] = fields[self._field]
                if self._type == "string":
                    return spelled(value)
                return int(value) if self._type in ("integer", "number") and spelled(value).isdecimal() else value
        return None


def _with(holder: Any, path: Path, versions: _Versions) -> Any:
    if not path:
        return versions.value() if is_empty(holder) and versions.value() is not None else holder
    if isinstance(holder, str):
        return _spliced(holder, path, versions)
    if not isinstance(holder, dict) or (len(path) > 1 and path[0] not in holder):
        return holder
    inner = _with(holder.get(path[0]), path[1:], versions)
    return holder if inner is None else {**holder, path[0]: inner}


def _spliced(text: str, path: Path, versions: _Versions) -> str:
    """JSON or YAML with an entry that each document lacked. The rest keeps its bytes, as does an odd text."""
    import yaml

    is_json = as_data(text.strip()) is not None
    if not is_json and as_yaml(text) is None:
        return text
    try:
        # JSON is YAML too, but for tabs between its values.
        nodes = list(yaml.compose_all(text.replace("\t", " ") if is_json else text, yaml.BaseLoader))
        documents = list(yaml.load_all(text.replace("\t", " ") if is_json else text, yaml.BaseLoader))
    except yaml.YAMLError:
        return text
    for node, document in reversed(list(zip(nodes, documents, strict=True))):
        holder = None
        for step in path:
            holder = node if isinstance(node, yaml.MappingNode) and node.value else None
            node = next((inner for key, inner in holder.value if key.value == step), None) if holder else None
        if holder and node is None and (value := versions.value(document if len(nodes) > 1 else None)) is not None:
            first = holder.value[0][0].start_mark
            separator = ", " if holder.flow_style else "\n" + " " * first.column
            text = f"{text[: first.index]}{json.dumps(path[-1])}: {json.dumps(value)}{separator}{text[first.index :]}"
    return text
