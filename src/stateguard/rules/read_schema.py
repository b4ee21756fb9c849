"""The part of the rules format that describes a read to replay."""

from typing_extensions import TypedDict


class ReadDependsRule(TypedDict, total=False):
    """The keys of a dependency on a read."""

    read: str
    args: dict[str, str]


def check_read_dependency(rule: ReadDependsRule) -> None:
    """Raise `ValueError` for keys that do not go together."""
    if "read" not in rule:
        for key in sorted(rule.keys() & ReadDependsRule.__optional_keys__):
            raise ValueError(f"'{key}' goes with 'read'")
