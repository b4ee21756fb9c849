"""Which things a call touches, and how. This is known before the guard looks at any of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from stateguard import Resource
from stateguard.adapter import select
from stateguard.tools import Depends, Shows
from stateguard_adapters.fs import File

#: Turns a path argument into a resource, or into None to leave it out.
Locate = Callable[[str], Resource | None]


class Touch(NamedTuple):
    """One thing that a call shows, uses without changing it, or may write."""

    resource: Resource
    access: Literal["show", "use", "write"]
    #: Whether the guard works out from the arguments what the write leaves, and would expect that in vain.
    predicted: bool = False


def of_declarations(shows: Iterable[Shows], depends: Iterable[Depends]) -> list[Touch]:
    """What a call that is described outright touches."""
    found = [Touch(item.resource, "show") for item in shows]
    for item in depends:
        found += _of_dependency(filter(None, (item.resource, item.to)), item.effect, item.content is not None)
    return found


def of_rule(rule: Mapping[str, Any], arguments: Mapping[str, Any], locate: Locate | None) -> list[Touch]:
    """The files that a rule finds among a call's arguments."""

    def files(item: Mapping[str, Any]) -> Iterator[Resource]:
        for path in (path for key in ("file", "to") if key in item for path in select(arguments, item[key])):
            name = os.fspath(path) if isinstance(path, os.PathLike) else path
            if not isinstance(name, str) or not name or "\0" in name:
                continue
            if resource := locate(name) if locate else File(os.path.expanduser(name)):
                yield resource

    found = [Touch(file, "show") for item in rule.get("shows", ()) for file in files(item)]
    for item in rule.get("depends", ()):
        found += _of_dependency(files(item), item.get("effect", "update"), "content" in item)
    return found


def _of_dependency(resources: Iterable[Resource], effect: str, has_content: bool) -> list[Touch]:
    predicted = has_content or effect in ("edit", "delete", "move")
    return [Touch(resource, "use" if effect == "use" else "write", predicted) for resource in resources]
