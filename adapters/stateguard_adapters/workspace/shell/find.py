"""`find` and `xargs`, which hand lists of files to other programs."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from stateguard_adapters.workspace.shell.state import Shell, Stream, Word, follows, split_options, values

_TESTS = ("-name", "-iname", "-path", "-type", "-maxdepth", "-mindepth")
_ACTIONS = ("-delete", "-exec", "-execdir", "-ok", "-okdir", "-print", "-print0")


@follows("find")
def _find(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Only files that the agent has read are searched, and only with plain tests that must all hold."""
    start = next((i for i, word in enumerate(arguments) if word and word[0] in "-(!"), len(arguments))
    end = next((i for i, word in enumerate(arguments) if word in _ACTIONS), len(arguments))
    tests, (action, *rest) = arguments[start:end], arguments[end:] or ["-print"]
    found: list[Word] = []
    if (plain := _plain_tests(tests)) is not None:
        found += [name for root in arguments[:start] or ["."] for name in _search(shell, root, plain)]
    if action in ("-print", "-print0") and rest == ["-delete"]:
        action = "-delete"
    found.append(None)
    if action == "-delete":
        return shell.run(["rm", "--", *found], [])
    if action == "-exec":
        command = rest[: next((i for i, word in enumerate(rest) if word in (";", "+")), len(rest))]
        shell.plan.opaque |= len(command) + 1 < len(rest)
        return _for_each(shell, command, "{}", found)
    if action not in ("-print", "-print0") or rest:
        return shell.unknown()
    return [name and name + ("\0" if action == "-print0" else "\n") for name in found]


def _plain_tests(words: list[Word]) -> list[tuple[bool, str, str]] | None:
    """Each test with its value, after whether it must hold or fail. None if a test is not understood."""
    tests = []
    rest = iter(words)
    for word in rest:
        negated = word in ("!", "-not")
        test, value = next(rest, None) if negated else word, next(rest, None)
        if test is None or test not in _TESTS or value is None:
            return None
        tests.append((not negated, test, value))
    return tests


def _search(shell: Shell, root: Word, tests: list[tuple[bool, str, str]]) -> list[str]:
    folder = shell.path(root)
    if root is None or folder is None:
        return []
    inside = [os.path.relpath(path, os.path.realpath(folder)) for path in shell.below(folder) if os.path.isfile(path)]
    kept = [name for name in inside if all(_holds(test, value, root, name) == wanted for wanted, test, value in tests)]
    return [os.path.join(root, name) for name in kept]


def _holds(test: str, value: str, root: str, name: str) -> bool:
    if test == "-type":
        return value == "f"
    if test == "-maxdepth":
        return value.isdecimal() and name.count(os.sep) < int(value[:9])
    if test == "-mindepth":
        return value.isdecimal() and name.count(os.sep) + 1 >= int(value[:9])
    if test == "-iname":
        return fnmatchcase(os.path.basename(name).lower(), value.lower())
    return fnmatchcase(os.path.basename(name) if test == "-name" else os.path.join(root, name), value)


@follows("xargs")
def _xargs(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, command = split_options(arguments, "-I -n -P -L -d -a -E -s --max-args --max-procs", leading=True)
    source = "".join(piece for piece in stdin if isinstance(piece, str))
    marks = values(options, "-I")
    items: list[Word] = []
    if values(options, "-0 --null"):
        items += filter(None, source.split("\0"))
    elif not values(options, "-d -a --delimiter --arg-file") and not set("'\"\\") & set(source):
        items += filter(None, source.split("\n") if marks else source.split())
    if not items or not all(isinstance(piece, str) for piece in stdin):
        items.append(None)
    if marks:
        return _for_each(shell, command, marks[-1], items) if marks[-1] else shell.unknown()
    if values(options, "-n --max-args") == ["1"]:
        return _for_each(shell, [*(command or ["echo"]), "\0"], "\0", items)
    return shell.fork().run([*(command or ["echo"]), *items], [])


def _for_each(shell: Shell, command: list[Word], mark: str, items: list[Word]) -> Stream:
    output: Stream = [None]
    for item in items:
        words = [item and word.replace(mark, item) if word and mark in word else word for word in command]
        output += shell.fork().run(words, [])
    return output
