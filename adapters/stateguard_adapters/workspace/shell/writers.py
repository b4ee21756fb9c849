"""Programs that overwrite, move and delete the files that they are given."""

from __future__ import annotations

import os

from stateguard_adapters.workspace.plans.plan import Effect
from stateguard_adapters.workspace.shell.state import Shell, Stream, Word, split_options, text_of, values

_COPY_VALUED = "-t --target-directory -S --suffix"
_VALUED = {
    "install": _COPY_VALUED + " -m --mode -o --owner -g --group",
    "rsync": "-e --rsh --exclude --include -f --filter",
    "truncate": "-s --size -r --reference",
    "shred": "-n -s",
    "touch": "-d -t -r",
    "sort": "-o --output -k -t -S -T",
    "curl": "-o --output -H -d -X -u -A -F -b -c -w -m -e -x -T",
    "wget": "-O --output-document",
}
_OUTPUT = {"sort": "-o --output", "curl": "-o --output", "wget": "-O --output-document"}


def follow(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Follow one of these programs."""
    copies = program in ("cp", "mv", "ln", "install", "rsync")
    options, operands = split_options(arguments, _VALUED.get(program, _COPY_VALUED if copies else ""))
    if copies:
        _copy(shell, program, options, operands)
    elif program in ("rm", "unlink", "shred"):
        for word in operands:
            remove(shell, word, recursive=bool(values(options, "-r -R --recursive")))
    elif program in ("tee", "sponge"):
        content = text_of(stdin)
        for word in operands:
            effect: Effect = "incidental" if values(options, "-a --append") else "replace"
            shell.access(word, effect, content=content, streamed=content is None)
        return stdin if program == "tee" else []
    elif program in _OUTPUT:
        shell.take(operands)
        shell.plan.opaque |= program != "sort"
        for word in values(options, _OUTPUT[program]):
            if word != "-":
                shell.access(word, "replace")
    elif program == "mkdir":
        shell.made.update(os.path.normpath(path) for path in map(shell.path, operands) if path)
    elif program == "truncate":
        for word in operands:
            shell.access(word, "update")
    elif program == "dd":
        for word in operands:
            if word is None or word.startswith("of="):
                shell.access(word and word[3:], "replace")
    elif program in ("apply_patch", "applypatch"):
        _patch(shell, arguments[0] if arguments else text_of(stdin))
    else:
        shell.plan.opaque |= bool(values(options, "-R --recursive"))
        # The first operand is a mode or an owner, unless that was written like an option, as in `chmod -x`.
        for word in operands[1:] if program != "touch" and len(operands) > 1 and not options else operands:
            shell.access(word, "incidental", content="")
    return [None]


def remove(shell: Shell, word: Word, *, recursive: bool) -> None:
    """Note that a file, or perhaps a folder, is deleted."""
    path = shell.path(word)
    if path and os.path.islink(path):  # what it leads to stays
        shell.access(path, "incidental")
    elif path and os.path.isdir(path):
        if recursive:
            shell.access(path, "delete")
            endanger(shell, shell.below(path))
    else:
        shell.access(word, "delete")


def endanger(shell: Shell, paths: list[str]) -> None:
    """Note files that a command on a whole folder overwrites or deletes. They are verified, and then watched."""
    for path in paths:
        shell.access(path, "use")
        shell.plan.opaque = True


def move(shell: Shell, source: Word, destination: str) -> None:
    """Note a rename."""
    path = shell.path(source)
    if (
        path is None
        or os.path.islink(path)
        or not os.path.exists(path)
        or os.path.realpath(destination) in shell.inputs
    ):
        remove(shell, source, recursive=False)
        shell.access(destination, "replace")
    else:
        shell.access(path, "move", to=destination)


def destinations(shell: Shell, options: dict[str, list[Word]], operands: list[Word]) -> list[tuple[Word, str]]:
    """Each source of a copy or a move, with the path that it arrives at."""
    folders = values(options, "-t --target-directory")
    sources, last = (operands, folders[-1]) if folders else (operands[:-1], operands[-1] if operands else None)
    target = shell.path(last)
    if target is None or not sources:
        shell.plan.opaque = True
        return []
    into = folders or len(sources) > 1 or target.endswith("/") or shell.is_folder(target)
    if not into or values(options, "-T --no-target-directory"):
        return [(sources[0], target)]
    shell.plan.opaque |= None in sources
    return [(source, os.path.join(target, os.path.basename(source.rstrip("/")))) for source in sources if source]


def _may_spare(program: str, options: dict[str, list[Word]], operands: list[Word]) -> bool:
    """Whether a copy may leave its destination as it is."""
    if program == "ln":
        return not values(options, "-f --force")
    if program == "rsync" and any(word is None or ":" in word or word.endswith("/") for word in operands[:-1]):
        return True
    filters = "-f --filter --exclude --include --ignore-existing --dry-run" if program == "rsync" else ""
    return bool(values(options, f"-n --no-clobber -u --update --parents {filters} {'-d' * (program == 'install')}"))


def _copy(shell: Shell, program: str, options: dict[str, list[Word]], operands: list[Word]) -> None:
    if program == "ln" and values(options, "-n") and os.path.islink(shell.path([None, *operands][-1]) or ""):
        options = {**options, "-T": [""]}
    for source, destination in destinations(shell, options, operands):
        path = shell.path(source)
        if path and program in ("cp", "rsync") and not any(access.effect == "delete" for access in shell.plan.accesses):
            shell.plan.copies.append(os.path.realpath(path))
        if _may_spare(program, options, operands) or (program == "ln" and os.path.islink(destination)):
            shell.access(destination, "incidental")
            shell.plan.opaque |= program != "ln"
        elif program == "mv":
            move(shell, source, destination)
        elif path and os.path.isdir(path) and program != "ln":
            root = os.path.realpath(destination)
            shell.plan.fills.append(root)
            inside = shell.below(root)
            shell.plan.discards += (known := [f for f in inside if os.path.isfile(path + f.removeprefix(root))])
            endanger(shell, known)
            shell.plan.opaque = True
        else:
            shell.access(destination, "replace")


def _patch(shell: Shell, patch: str | None) -> None:
    from stateguard_adapters.workspace.plans.patch import patch_accesses

    if patch is None or shell.folder is None:
        shell.plan.opaque = True
    else:
        shell.plan.accesses += patch_accesses(patch, shell.folder)
