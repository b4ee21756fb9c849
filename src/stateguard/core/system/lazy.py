"""Module attributes that import on first use. A hook is a fresh process, and pays for every import."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def lazy_exports(namespace: dict[str, Any], sources: dict[str, str]) -> None:
    """Make a module export the names (split on spaces) of each source. Type checkers need the imports spelled out."""
    homes = {name: module for module, names in sources.items() for name in names.split()}

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        value = namespace[name] = getattr(__import__(homes[name], fromlist=[name]), name)
        return value

    namespace.update(__getattr__=attribute, __dir__=lambda: sorted(homes), __all__=sorted(homes))
