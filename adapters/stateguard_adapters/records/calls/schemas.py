"""Look up paths in a tool's JSON Schema. Where the schema does not say, anything goes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from stateguard.adapter import suggestion
from stateguard_adapters.records.replies.trees import steps
from stateguard_adapters.records.values import Json, as_list

#: An argument of the write in a text of a rule, as in `note://{id}`.
PLACEHOLDER = r"\{([^{}]+)\}"
_NUMBER = ("integer", "number")
SINGLE_VALUE = ("string", *_NUMBER, "boolean")
_ARGUMENT_TYPES = {
    **dict.fromkeys(("file", "to", "content", "old", "new"), ("string",)),
    **dict.fromkeys(("head", "tail", "offset", "limit", "last"), _NUMBER),
    **dict.fromkeys(("all", "unless"), ("boolean",)),
}
_COMBINERS = ("anyOf", "oneOf", "allOf")
_MOST_DEPTH = 8
_MOST_FORMS = 64
_MOST_FIELDS = 2000


class Schema:
    """`root` is where references lead from, and `start` the part of it that is asked about."""

    def __init__(self, root: Any, start: Any = None) -> None:
        self._root = root
        self._start = root if start is None else start

    @classmethod
    def of_reply(cls, root: Any) -> Schema:
        """The schema of a reply as rules see it: without the wrapper that SDKs add."""
        whole = cls(root)
        known = whole._properties(whole._forms(root))
        if len(known) == 1 and (name := next(iter(known))) in ("result", "content", "text"):
            if "string" in _types(whole._forms(known[name])):
                return cls({})  # the text may hold JSON
            return cls(root, known[name]) if name == "result" else whole
        return whole

    def fault(self, path: str, types: Sequence[str]) -> str:
        """Why there can be no value of these types at an argument's path; nothing if there can."""
        forms = self._forms(self._start)
        for index, step in enumerate(path.split(".")):
            name, known = step.removesuffix("[]"), self._properties(forms)
            if index and "array" in (found := _types(forms)) and "object" not in found:
                return f"what comes before '{name}' is a list, and needs []"
            if name not in known:
                is_open = _is_open(forms) and (index or not any("properties" in form for form in forms))
                return "" if is_open else f"there is no argument '{name}'{suggestion(name, known)}"
            forms = self._forms(known[name])
            if name != step:
                if (found := _types(forms)) and "array" not in found:
                    return f"'{name}' is not a list"
                forms = [inner for form in forms for inner in self._forms(form.get("items"))]
        if types and (found := _types(forms)) and found.isdisjoint(types):
            return "it is a list, and needs []" if "array" in found else f"it is of type {min(found)}, not {types[0]}"
        return ""

    def fault_in_reply(self, path: Sequence[str]) -> str:
        """Why a reply has nothing at a path; nothing if it may."""
        forms = self._elements(self._start)
        for name in path:
            known = self._properties(forms)
            if name not in known:
                return "" if _is_open(forms) else f"there is no '{name}'{suggestion(name, known)}"
            forms = self._elements(known[name])
        return ""

    def is_open(self, within: Sequence[str], path: str) -> bool:
        """Whether a path leads into a part of the reply that the schema says nothing about."""
        return not self.fault_in_reply((*within, *steps(path)))

    def fields(self, within: Sequence[str]) -> list[str]:
        """The paths of the declared leaves below a path."""
        forms = self._elements(self._start)
        for name in within:
            forms = self._elements(self._properties(forms).get(name))
        return [".".join(path) for path in islice(self._leaves(forms, ()), _MOST_FIELDS) if path]

    def _leaves(self, forms: list[Json], path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        known = self._properties(forms)
        if not known or len(path) == _MOST_DEPTH:
            yield path
            return
        for name, inner in known.items():
            yield from self._leaves(self._elements(inner), (*path, name))

    def _elements(self, schema: Any) -> list[Json]:
        """The forms of a value, or of its elements if it is a list."""
        forms = self._forms(schema)
        return [inner for form in forms for inner in (self._forms(form["items"]) if "items" in form else [form])]

    def _forms(self, schema: Any) -> list[Json]:
        """The alternatives that a schema allows, with references followed."""
        forms: list[Json] = []
        waiting = [schema]
        for _ in range(_MOST_FORMS):
            if not waiting:
                return forms
            form = waiting.pop()
            if not isinstance(form, dict):
                forms.append({})
            elif isinstance(form.get("$ref"), str):
                waiting.append(self._follow(form["$ref"]))
            elif parts := [part for key in _COMBINERS if isinstance(form.get(key), list) for part in form[key]]:
                waiting += parts
                forms += [form] if "properties" in form else []
            elif form.get("type") != "null":
                forms.append(form)
        return [{}]

    def _follow(self, reference: str) -> Any:
        found = self._root if reference.startswith("#") else None
        for name in reference.split("/")[1:]:
            found = found.get(name) if isinstance(found, dict) else None
        return found

    @staticmethod
    def _properties(forms: list[Json]) -> Json:
        declared = (form["properties"] for form in forms if isinstance(form.get("properties"), dict))
        return {name: inner for properties in declared for name, inner in properties.items()}


def argument_faults(input_schema: Any, rule: Mapping[str, Any], *, reads: bool = True) -> Iterator[tuple[str, str]]:
    """A code and a message for each misfit among a rule's arguments. Without `reads`, only those that a write needs."""
    schema = Schema(input_schema)
    for part in (*((rule, *rule.get("shows", ())) if reads else ()), *rule.get("depends", ())):
        named = {key: part[key] for key in _ARGUMENT_TYPES if key in part}
        for key, path in named.items():
            if problem := schema.fault(path, _ARGUMENT_TYPES[key]):
                yield "unknown_argument", f"{key} = '{path}' does not fit the tool: {problem}"
            elif reads and list(named.values()).count(path) > 1:
                yield "repeated_argument", f"'{path}' is given two meanings"
        for text in (*part.get("args", {}).values(), *part.get("key", {}).values()):
            for path in arguments_in(text):
                if problem := schema.fault(path, SINGLE_VALUE):
                    yield "unknown_argument", f"'{path}' does not fit the tool: {problem}"
    for path in rule.get("precondition", ()) if reads else ():
        if problem := schema.fault(path.partition(".")[0], ()):
            yield "unknown_argument", f"the precondition '{path}' does not fit the tool: {problem}"


def arguments_in(text: str) -> list[str]:
    """The arguments that a value of `args` or `key` uses: itself, or those in braces."""
    return re.findall(PLACEHOLDER, text) or [text]


def _types(forms: list[Json]) -> set[str]:
    """The types that are allowed; none if any is."""
    if not all("type" in form for form in forms):
        return set()
    return {str(name) for form in forms for name in as_list(form["type"])}


def _is_open(forms: list[Json]) -> bool:
    """Whether a value may have keys that are not declared."""
    return any(
        "object" in (_types([form]) or {"object"}) and (not form.get("properties") or form.get("additionalProperties"))
        for form in forms
    )
