"""Stage 5: give a write the version that was just verified, so that the server itself closes the last window."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.judging.own_changes import mark
from stateguard_adapters.records.memory.belief import Belief
from stateguard_adapters.records.names import names_a_key
from stateguard_adapters.records.replies.decoding.data import as_data, as_yaml
from stateguard_adapters.records.replies.trees import Path, fields_of, steps, value_at
from stateguard_adapters.records.values import Json, is_empty, is_leaf, spelled, typed
from stateguard_adapters.records.writing.plan import Plan
from stateguard_adapters.records.writing.repetition import Repetition
from stateguard_adapters.records.writing.retry import Retry
from stateguard_adapters.records.writing.verdict import addresses_in, comparisons_of

CONFLICT = re.compile(r"(?i)\b4(?:09|12)\b|conflict|precondition|does not match|mismatch|(?:was|been) modified|stale")


def arguments_for(plan: Plan, repetition: Repetition, retry: Retry) -> Json | None:
    """The write's arguments with the versions that the replays showed; None if there is none to add."""
    call = plan.write.call
    things = [dependency.view(read.now) for read in repetition.reads for dependency in read.planned.dependencies]
    comparisons = comparisons_of(plan, repetition)
    addresses = addresses_in(plan, comparisons)
    usable = [belief for belief in plan.chosen if _shows_its_version(plan, belief)]
    for comparison in comparisons:
        if comparison.new is not None and comparison.source in usable:
            things += [value_at(comparison.new, match.at) for match in addresses.subjects_in(comparison.now)]
    arguments = filled(call.arguments, call.catalog.parameters(call.tool), call.rule["precondition"], things)
    # If the server has refused the very values that a new read shows, that read is of something else.
    rejected = retry.told.rejected if retry.told and retry.has_read_again else None
    return None if arguments and ParsedCall(call.catalog, call.tool, arguments).key == rejected else arguments


def _shows_its_version(plan: Plan, belief: Belief) -> bool:
    """False if a read is of another branch or the like: it was asked for one, or an earlier write left it alone."""
    read, write = belief.call, plan.write.call
    shared = (read.arguments.keys() & write.arguments.keys() & set(write.required)) - set((write.selector or ())[:1])
    given = (name for name in shared if is_leaf(write.arguments[name]))
    if any(spelled(read.arguments[name]) != spelled(write.arguments[name]) for name in given):
        return False
    ours = {mark(key.text) for key in plan.write.own_keys}
    earlier = plan.journal.since(belief.started, but=belief.head.get("absorbed"))
    return not any(read.key in past.checked and ours.issubset(past.keys) for past in earlier)


def filled(arguments: Json, schemas: Json, wanted: Mapping[str, str], things: Sequence[Any]) -> Json | None:
    """The arguments with each missing precondition; None if there is none to add. `wanted` is the rule's table."""
    result = arguments
    for argument, field in wanted.items():
        if steps(argument)[0] in schemas:
            versions = _Versions(things, steps(field), schemas.get(argument, {}).get("type"))
            result = _with(result, steps(argument), versions)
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
            path: spelled(values[0]) for path, values in fields_of(document).items() if self._is_a_name(path, values)
        }
        for fields in self._things:
            if all(list(map(spelled, fields.get(path, [name]))) == [name] for path, name in names.items()):
                return typed(fields[self._field][0], self._type)
        return None

    def _is_a_name(self, path: Path, values: list[Any]) -> bool:
        """Whether a field of a document says which thing it is, as `kind` and `metadata.name` do."""
        return len(values) == 1 and 0 < len(path) <= len(self._field) and (len(path) == 1 or names_a_key(path[-1]))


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
