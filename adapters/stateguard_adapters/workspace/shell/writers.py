"""Programs that overwrite, move and delete the files that they are given."""

from __future__ import annotations

import os

from stateguard_adapters.workspace.plans.patch import patch_accesses
from stateguard_adapters.workspace.plans.plan import Effect
from stateguard_adapters.workspace.shell.state import (
    Options,
    Shell,
    Stream,
    Word,
    follows,
    split_options,
    text_of,
    values,
)

#: The options of each program that take a value.
_VALUED = {
    **dict.fromkeys(("cp", "mv", "ln"), "-t --target-directory -S --suffix"),
    "install": "-t --target-directory -S --suffix -m --mode -o --owner -g --group",
    "rsync": "-e --rsh --exclude --include -f --filter",
    "truncate": "-s --size -r --reference",
    "shred": "-n -s",
    "touch": "-d -t -r",
    "sort": "-o --output -k -t -S -T",
    "curl": "-o --output -H -d -X -u -A -F -b -c -w -m -e -x -T",
    "wget": "-O --output-document",
}


def _split(program: str, arguments: list[Word]) -> tuple[Options, list[Word]]:
    return split_options(arguments, _VALUED.get(program, ""))


@follows("rm", "shred", "unlink")
def _rm(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, operands = _split(program, arguments)
    for word in operands:
        remove(shell, word, recursive=bool(values(options, "-r -R --recursive")))
    return [None]


@follows("sponge", "tee")
def _tee(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    (options, operands), content = _split(program, arguments), text_of(stdin)
    effect: Effect = "incidental" if values(options, "-a --append") else "replace"
    for word in operands:
        shell.access(word, effect, content=content, streamed=content is None)
    return stdin if program == "tee" else []


@follows("curl", "sort", "wget")
def _output_option(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """These write to the file that an option names. The two that download may also choose a name themselves."""
    options, operands = _split(program, arguments)
    shell.take(operands)
    shell.plan.opaque |= program != "sort"
    for word in values(options, "-O --output-document" if program == "wget" else "-o --output"):
        if word != "-":
            shell.access(word, "replace")
    return [None]


@follows("mkdir")
def _mkdir(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    shell.made.update(os.path.normpath(path) for path in map(shell.path, _split(program, arguments)[1]) if path)
    return [None]


@follows("truncate")
def _truncate(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    for word in _split(program, arguments)[1]:
        shell.access(word, "update")
    return [None]


@follows("dd")
def _dd(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    for word in arguments:
        if word is None or word.startswith("of="):
            shell.access(word and word.removeprefix("of="), "replace")
    return [None]


@follows("chgrp", "chmod", "chown", "touch")
def _attributes(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, operands = _split(program, arguments)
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
    """Note a rename. If what the agent knows of the source cannot go along, it is a deletion and a write."""
    path = shell.path(source)
    if path and os.path.exists(path) and not os.path.islink(path) and os.path.realpath(destination) not in shell.inputs:
        shell.access(path, "move", to=destination)
    else:
        remove(shell, source, recursive=False)
        shell.access(destination, "replace")


def destinations(shell: Shell, options: Options, operands: list[Word]) -> list[tuple[Word, str]]:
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


def _may_spare(program: str, options: Options, operands: list[Word]) -> bool:
    """Whether a copy may leave its destination as it is."""
    if program == "ln":
        return not values(options, "-f --force")
    if program == "rsync" and any(word is None or ":" in word or word.endswith("/") for word in operands[:-1]):
        return True
    own = {"rsync": "-f --filter --exclude --include --ignore-existing --dry-run", "install": "-d"}.get(program, "")
    return bool(values(options, f"-n --no-clobber -u --update --parents {own}"))


@follows("cp", "install", "ln", "mv", "rsync")
def _copy(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, operands = _split(program, arguments)
    if program == "ln" and values(options, "-n") and os.path.islink(shell.path([None, *operands][-1]) or ""):
        options["-T"] = [""]
    may_spare = _may_spare(program, options, operands)
    is_backup = program in ("cp", "rsync") and not any(access.effect == "delete" for access in shell.plan.accesses)
    for source, destination in destinations(shell, options, operands):
        path = shell.path(source)
        if path and is_backup:
            shell.plan.copies.append(os.path.realpath(path))
        if may_spare or (program == "ln" and os.path.islink(destination)):
            shell.access(destination, "incidental")
            shell.plan.opaque |= program != "ln"
        elif program == "mv":
            move(shell, source, destination)
        elif path and os.path.isdir(path) and program != "ln":
            _copy_folder(shell, path, os.path.realpath(destination))
        else:
            shell.access(destination, "replace")
    return [None]


def _copy_folder(shell: Shell, source: str, destination: str) -> None:
    replaced = [path for path in shell.below(destination) if os.path.isfile(source + path.removeprefix(destination))]
    shell.plan.fills.append(destination)
    shell.plan.discards += replaced
    shell.plan.opaque = True
    endanger(shell, replaced)


@follows("apply_patch", "applypatch")
def _apply_patch(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    patch = arguments[0] if arguments else text_of(stdin)
    if patch is None or shell.folder is None:
        return shell.unknown()
    shell.plan.accesses += patch_accesses(patch, shell.folder)
    return [None]
