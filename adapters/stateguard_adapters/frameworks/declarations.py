"""What `@shows` and `@depends` said of a function, and what that means for one call of it."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from stateguard import Misuse, Resource, Snapshot, Unverifiable
from stateguard.adapter import quoted, select, suggestion, visible
from stateguard.tools import Depends, Edit, Shows
from stateguard_adapters.fs import File

#: The name of a parameter, or a function of some of the parameters.
Source = str | Callable[..., Any]
Arguments = Mapping[str, Any]
Effect = Literal["use", "update", "replace", "edit", "delete", "move", "incidental"]

ATTRIBUTE = "__stateguard__"
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ERROR = re.compile(r"\s*(error|failed)\b", re.IGNORECASE)


def reads_as_failure(reply: object) -> bool:
    """Whether a write reports failure in words. Never ask this of a read: a file may begin with anything."""
    return isinstance(reply, str) and _ERROR.match(reply) is not None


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

    def values(self, arguments: Arguments) -> list[Any]:
        """One value, or one for each item of a list."""
        if isinstance(self._source, str):
            return list(select({name: plain(arguments[name]) for name in self.names}, self._source))
        found = self._source(**{name: arguments[name] for name in self.names})
        return list(found) if isinstance(found, list | tuple | set | Iterator) else [found]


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
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(path, str) and path and "\0" not in path:
        return File(os.path.expanduser(path))
    return _NoPath(", ".join(lookup.names))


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
            content, to, advice = (next(iter(own.get(key, ())), None) for key in ("content", "to", "advice"))
            resource = _resource(target, self.target)
            yield Depends(
                resource,
                self.effect,
                content=content if isinstance(content, str | bytes) else None,
                edits=_edits(own.get("old", ()), own.get("new", ()), own.get("every", ())),
                to=_resource(to, self.details["to"]) if "to" in details else None,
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

    def succeeded(self, result: object) -> bool:
        """Whether a call that returned did its job."""
        if self.failed:
            return not self.failed(result)
        return bool(self.shows) or not reads_as_failure(result)

    def dependencies(self, arguments: Arguments) -> list[Depends]:
        """What a call with these arguments depends on."""
        return [depends for declaration in self.depends for depends in declaration.resolve(arguments)]

    def foresee(self, tool: Callable[..., Any], given: Arguments, context: object) -> list[Depends]:
        """The same before the framework has made the call, from the arguments as the model wrote them.

        A parameter that the framework fills in by itself gets `context`.
        """
        from pydantic import BaseModel, TypeAdapter

        arguments = self._supplied(tool)
        lookups = [lookup for item in self.depends for lookup in (item.target, *item.details.values())]
        for name in {name for lookup in lookups for name in lookup.names} - arguments.keys():
            default, hint = self.signature.parameters[name].default, self._hint(name)
            is_model = inspect.isclass(hint) and issubclass(hint, BaseModel)
            if name in given:
                arguments[name] = given[name] if hint is Any else TypeAdapter(hint).validate_python(given[name])
            elif default is not inspect.Parameter.empty:
                arguments[name] = default
            else:  # Pydantic AI offers the fields of a lone model parameter as the tool's own
                arguments[name] = hint.model_validate(given) if is_model else context
        return self.dependencies(arguments)

    def _supplied(self, tool: Callable[..., Any]) -> dict[str, Any]:
        """The arguments that a bound method or a `partial` brings along."""
        positional: list[object] = []
        keywords: dict[str, Any] = {}
        while isinstance(tool, partial):
            positional, keywords, tool = [*tool.args, *positional], tool.keywords | keywords, tool.func
        if inspect.ismethod(tool):
            positional.insert(0, tool.__self__)
        return dict(self.signature.bind_partial(*positional, **keywords).arguments)

    def _hint(self, name: str) -> Any:
        try:
            return typing.get_type_hints(self.function, include_extras=True).get(name, Any)
        except NameError:  # a type that is imported only for type checkers
            return Any


def declared_on(tools: Iterable[object]) -> tuple[Callable[..., Any], Declared] | None:
    """The first of these callables that is decorated, with its declarations."""
    for tool in tools:
        function = tool
        while isinstance(function, partial):
            function = function.func
        if callable(tool) and isinstance(declared := getattr(function, ATTRIBUTE, None), Declared):
            return tool, declared
    return None
