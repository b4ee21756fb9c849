"""Brackets and their items, with every character between them. JSON and TOML share this form."""

from __future__ import annotations

from dataclasses import dataclass, field

CLOSERS = {"{": "}", "[": "]"}


@dataclass(slots=True)
class Item:
    """A member or an element. `lead` and `gap` are the space and comments before it and before its comma."""

    lead: str
    value: Node
    key: str | None = None
    key_text: str = ""
    colon: str = ""
    gap: str = ""
    comma: bool = False
    offset: int = 0


@dataclass(slots=True)
class Container:
    """An object or an array. `tail` is the space and comments before its closing bracket."""

    opener: str
    items: list[Item] = field(default_factory=list)
    tail: str = ""
    _places: dict[str | None, list[int]] = field(default_factory=dict, compare=False)

    def places_of(self, key: str) -> list[int]:
        """The indexes of the items that have a key."""
        if not self._places:
            for index, item in enumerate(self.items):
                self._places.setdefault(item.key, []).append(index)
        return self._places.get(key, [])

    def keys_changed(self) -> None:
        """Call this after adding, removing or renaming an item."""
        self._places.clear()


Node = Container | str  # a string, number or keyword is its own text


def spell(node: Node) -> str:
    """The text of a node."""
    if isinstance(node, str):
        return node
    items = (f"{i.lead}{i.key_text}{i.colon}{spell(i.value)}{i.gap}{',' * i.comma}" for i in node.items)
    return f"{node.opener}{''.join(items)}{node.tail}{CLOSERS[node.opener]}"
