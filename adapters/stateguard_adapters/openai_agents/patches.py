"""What the operations of an `apply_patch` call depend on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agents import ApplyPatchOperation

from stateguard.adapter import visible
from stateguard.tools import Depends, Edit
from stateguard_adapters.frameworks.agent_tool import Locate
from stateguard_adapters.workspace.plans.patch import hunks_of


def hunks(diff: str) -> list[Edit]:
    """Each hunk of a V4A diff as an edit anchored on its context. Empty if the diff is malformed."""
    lines = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if not all(line.startswith(("@@", "***")) or line[:1] in ("", " ", "-", "+") for line in lines):
        return []
    return [_edit(old, new) for _, old, new, _ in hunks_of(lines) if old != new]


def _edit(old: list[str], new: list[str]) -> Edit:
    # The last line may lack its line feed, so the anchor takes that in only where whole lines go.
    return Edit("\n".join(old) + ("" if new else "\n"), "\n".join(new))


def dependencies(operations: Sequence[ApplyPatchOperation], locate: Locate, readers: Sequence[str]) -> list[Depends]:
    """`readers` are the tools that clear a refusal; a shell's `cat` does not."""
    found = [depends for operation in operations for depends in _of_operation(operation, locate, readers)]
    times = Counter(depends.resource.uri for depends in found)
    once = {depends.resource.uri: depends for depends in found}
    # Several steps on one file have no single predictable effect.
    return [
        depends if times[uri] == 1 else replace(depends, effect="update", content=None, edits=())
        for uri, depends in once.items()
    ]


def _of_operation(operation: ApplyPatchOperation, locate: Locate, readers: Sequence[str]) -> Iterator[Depends]:
    def advice(path: str) -> str:
        return f"Read all of {visible(path)}" + (f" with {' or '.join(readers)}" if readers else "")

    diff, moved = operation.diff or "", operation.move_to not in (None, operation.path)
    if resource := locate(operation.path):
        if operation.type == "create_file":
            content = "\n".join(line[1:] for line in diff.removesuffix("\n").split("\n"))
            yield Depends(resource, "replace", content=content, advice=advice(operation.path))
        elif operation.type == "delete_file" or moved:
            yield Depends(resource, "delete", advice=advice(operation.path))
        else:
            yield Depends(resource, "edit", edits=hunks(diff), advice=advice(operation.path))
    if moved and operation.move_to and (destination := locate(operation.move_to)):
        yield Depends(destination, "replace", advice=advice(operation.move_to))
