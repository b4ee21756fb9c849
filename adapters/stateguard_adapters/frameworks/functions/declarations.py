"""What `@shows` and `@depends` said of a function, and what that means for one call of it."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
import typing
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from stateguard import Misuse, Resource, Snapshot, Unverifiable, Value
from stateguard.adapter import quoted, suggestion, visible
from stateguard.tools import Depends, Edit, Shows
from stateguard_adapters.frameworks.agent_tool import Arguments
from stateguard_adapters.fs import File

#: The name of a parameter, or a function of some of the parameters.
Source = str | Callable[..., Any]
Effect = Literal["use", "update", "replace", "edit", "delete", "move", "incidental"]

ATTRIBUTE = "__stateguard__"
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ID = re.compile(r"(^|_)(ids?|uuids?|guids?|skus?|number|urls?)$|[a-z]I[dD]s?$")
_OF_A_FILE = re.compile("file|path", re.IGNORECASE)
#: The functions that the decorators have wrapped. A framework that calls one of these bypasses them.
wrapped: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()


def plain(value: Any) -> Any:
    """Models and dataclasses as the dicts that `select` looks into."""
    if hasattr(type(value), "model_dump"):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


class Lookup:
    """A source, checked against the signature of its tool."""

    def __init__(self, source: Source, tool: str, signature: inspect.Signature) -> None:
        self._source = source
        self._tool = tool
        if isinstance(source, str):
            self.names = [source.partition(".")[0].removesuffix("[]")]
        elif callable(source):
            self.names = [
                name
                for name, wanted in inspect.signature(source).parameters.items()
                if name in signature.parameters or wanted.default is wanted.empty
            ]
        else:
            raise Misuse(f"{tool}: expected a parameter's name or a function of the parameters, not {source!r}")
        known = [name for name, parameter in signature.parameters.items() if parameter.kind not in _VARIADIC]
        for name in self.names:
            if name not in known:
                raise Misuse(f"{tool}({', '.join(known)}) has no parameter '{name}'{suggestion(name, known)}")

    def __str__(self) -> str:
        if isinstance(self._source, str):
            return self._source
        name = getattr(self._source, "__name__", "").replace("<lambda>", "")
        return f"{name or 'a function'}({', '.join(self.names)})"

    @property
    def names_an_id(self) -> bool:
        """Whether this is a parameter whose name says that it holds an id, where a path is expected."""
        name = self._source.rpartition(".")[2].removesuffix("[]") if isinstance(self._source, str) else ""
        return bool(_ID.search(name)) and not _OF_A_FILE.search(name)

    def require_path(self, value: object) -> None:
        """Guarding a file that has a record's id for its name would let every stale write through."""
        if not self.names_an_id or isinstance(value, os.PathLike | None):
            return
        is_bare = not isinstance(value, str) or "://" in value or not re.search(r"[/\\.]", value)
        if is_bare and not (isinstance(value, str) and os.path.lexists(value)):
            name = self.names[0]
            raise Misuse(
                f"{self._tool}: '{self._source}' would guard a file named '{visible(str(value)[:80])}'. "
                f"For a record, give a function that returns a Value, as in `lambda {name}: Value(...)`; "
                "for a file, one that returns its Path"
            )

    def values(self, arguments: Arguments) -> list[Any]:
        """One value, or one for each item of a list."""
        if isinstance(self._source, str):
            values: list[Any] = [arguments]
            for step in self._source.split("."):
                values = [self._member(value, step.removesuffix("[]")) for value in values]
                if step.endswith("[]"):
                    values = [item for value in values for item in _items(value)]
            return [item for value in values for item in _items(value)]
        return _items(self._source(**{name: arguments[name] for name in self.names}))

    def _member(self, value: Any, name: str) -> Any:
        if value is None or not name:
            return value
        if isinstance(value, Mapping):
            return value.get(name)
        fields = getattr(type(value), "model_fields", {})
        name = name if name in fields else next((key for key, field in fields.items() if field.alias == name), name)
        if not hasattr(value, name):  # None would leave the target out, and the tool unguarded
            known = list(fields) or [key for key in dir(value) if not key.startswith("_")]
            kind = type(value).__name__
            raise Misuse(f"{self._tool}: in '{self._source}', {kind} has no field '{name}'{suggestion(name, known)}")
        return getattr(value, name)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset | Iterator) else [value]


@dataclass(frozen=True)
class _NoPath:
    """Stands for an argument that names no file, so that the guard refuses the call in its usual way."""

    name: str

    @property
    def uri(self) -> str:
        return "argument:" + quoted(self.name)

    def snapshot(self) -> Snapshot:
        raise Unverifiable(f"its argument '{visible(self.name)}' is not a path", code="bad_arguments")


def _resource(value: object, lookup: Lookup) -> Resource:
    if hasattr(value, "snapshot") and hasattr(value, "uri"):
        return typing.cast(Resource, value)
    lookup.require_path(value)
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(path, str) and path and "\0" not in path:
        return File(os.path.expanduser(path))
    return _NoPath(", ".join(lookup.names))


class Condition:
    """A function of a value's new state, and then of some of the tool's parameters."""

    def __init__(self, function: Callable[..., object], tool: str, signature: inspect.Signature) -> None:
        if not callable(function) or not inspect.signature(function).parameters:
            raise Misuse(f"{tool}: `holds` must be a function whose first parameter takes the value, not {function!r}")
        self._function = function
        self._tool = tool
        self.names = Lookup(partial(function, None), tool, signature).names

    def attached(self, resource: Resource, arguments: Arguments) -> Resource:
        """A twin of the value that accepts any change after which the condition holds for this call."""
        if not isinstance(resource, Value):
            raise Misuse(f"{self._tool}: `holds` goes with a Value, and its target gave a {type(resource).__name__}")
        return resource.as_long_as(partial(self._function, **{name: arguments[name] for name in self.names}))


@dataclass(frozen=True)
class ShowsDeclaration:
    """One `@shows`."""

    target: Lookup
    lines: Lookup | None
    reply: Literal["equals", "contains"] | None

    def resolve(self, arguments: Arguments) -> Iterator[Shows]:
        """What this call shows."""
        lines = self.lines.values(arguments)[0] if self.lines else None
        if not isinstance(lines, slice | None):
            raise Misuse(f"`lines` must give a slice or None, not {lines!r}")
        for value in self.target.values(arguments):
            if not isinstance(resource := _resource(value, self.target), _NoPath):
                yield Shows(resource, lines=lines, reply=self.reply)


@dataclass(frozen=True)
class DependsDeclaration:
    """One `@depends`. `details` holds whichever of content, old, new, every, to and advice were given."""

    target: Lookup
    effect: Effect
    details: Mapping[str, Lookup]
    required: bool
    holds: Condition | None = None

    def resolve(self, arguments: Arguments) -> Iterator[Depends]:
        """What this call depends on."""
        targets = self.target.values(arguments)
        details = {key: lookup.values(arguments) for key, lookup in self.details.items()}
        for index, target in enumerate(targets):
            if target is None:
                continue
            # Lists of paths and of details go together by position.
            own = details
            if len(targets) > 1:
                own = {key: [found[index]] for key, found in details.items() if len(found) == len(targets)}
            content, to, advice = (_only(own.get(key, ())) for key in ("content", "to", "advice"))
            resource = _resource(target, self.target)
            destination = _resource(to, self.details["to"]) if "to" in details else None
            effect = self.effect
            if self.holds:
                resource = self.holds.attached(resource, arguments)
            if isinstance(resource, Value):  # only its fetch function knows what a write makes of it
                if destination:
                    yield Depends(destination, "replace", advice=advice or "")
                effect, content, destination = "update" if effect in ("delete", "move") else effect, None, None
            yield Depends(
                resource,
                effect,
                content=content if isinstance(content, str | bytes) else None,
                edits=_edits(own.get("old", ()), own.get("new", ()), own.get("every", ())),
                to=destination,
                required=self.required,
                advice=advice or self._advice(resource, arguments),
            )

    def _advice(self, resource: Resource, arguments: Arguments) -> str:
        """Name a file as the model did: its read tool may not take the real path."""
        for name in self.target.names:
            given = os.fspath(arguments[name]) if isinstance(arguments[name], str | os.PathLike) else ""
            if given and isinstance(resource, File) and resource.path.endswith(given):
                return f"Read all of {visible(given)}"
        return ""


def _only(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else None


def _edits(olds: Sequence[Any], news: Sequence[Any], every: Sequence[Any]) -> list[Edit]:
    if len(olds) != len(news) or not all(isinstance(text, str) for text in (*olds, *news)):
        return []  # with no anchors, any change refuses the call
    flags = every if len(every) == len(olds) else [bool(every) and all(every)] * len(olds)
    return [Edit(old, new, bool(flag)) for old, new, flag in zip(olds, news, flags, strict=True)]


@dataclass(frozen=True)
class Declared:
    """All the declarations on one function."""

    function: Callable[..., Any]
    signature: inspect.Signature
    shows: tuple[ShowsDeclaration, ...] = ()
    depends: tuple[DependsDeclaration, ...] = ()
    failed: Callable[[Any], object] | None = None

    def dependencies(self, arguments: Arguments) -> list[Depends]:
        """What a call with these arguments depends on."""
        return [depends for declaration in self.depends for depends in declaration.resolve(arguments)]

    def shown(self, arguments: Arguments) -> list[Shows]:
        """What a call with these arguments shows."""
        return [shows for declaration in self.shows for shows in declaration.resolve(arguments)]

    def names(self) -> set[str]:
        """The parameters that the declarations look at."""
        lookups = [lookup for item in self.depends for lookup in (item.target, *item.details.values())]
        lookups += [lookup for item in self.shows for lookup in (item.target, item.lines) if lookup]
        conditions = [item.holds.names for item in self.depends if item.holds]
        return {name for names in (*(lookup.names for lookup in lookups), *conditions) for name in names}


def require_no_bypass(tools: Iterable[object]) -> None:
    """Raise `Misuse` if a framework's decorator has registered a function before ours could wrap it."""
    for tool in tools:
        if inspect.isfunction(tool) and tool in wrapped:
            raise Misuse(
                f"the agent was given {tool.__name__} without its declarations: write @shows and @depends "
                "directly above `def`, and below the framework's decorator"
            )


def declared_on(functions: Iterable[object]) -> Declared | None:
    """The declarations of the first of these callables that is decorated."""
    for function in functions:
        while isinstance(function, partial):
            function = function.func
        if isinstance(declared := getattr(function, ATTRIBUTE, None), Declared):
            return declared
    return None
