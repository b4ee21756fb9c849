"""The state of the shell that a command is followed in, and what flows through its pipes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from stateguard import limits
from stateguard_adapters.workspace.files.projects import native_path
from stateguard_adapters.workspace.plans.plan import Access, Effect, Plan

if TYPE_CHECKING:
    from tree_sitter import Node

#: An argument. None stands for any number of arguments that are not known until the command runs.
Word = str | None
#: Output, piece by piece: a known text, lines of a file (a `read`), or None for anything else.
Stream = list[str | Access | None]
#: Options with their values. An option without a value has an empty one.
Options = dict[str, list[Word]]
#: Follows one program, given the shell, its name, its arguments and its input, and returns its output.
Follow = Callable[["Shell", str, list[Word], Stream], Stream]
FOLLOWERS: dict[str, Follow] = {}

INHERITED = ("HOME", "PATH", "STATEGUARD_HOME")


class TooComplex(Exception):
    """Following the command any further would keep the agent waiting."""


class Walker(Protocol):
    """What follows shell source, as `walk.py` does. Each method takes an input, and returns the output."""

    def script(self, shell: Shell, source: str, stdin: Stream) -> Stream: ...

    def statements(self, shell: Shell, nodes: Iterable[Node], stdin: Stream) -> Stream: ...

    def command(self, shell: Shell, arguments: Sequence[Word], stdin: Stream) -> Stream: ...


@dataclass
class EarlierGit:
    """What git has done so far in a command line, which can change what a later git command will do."""

    #: Each command, with its options and operands.
    commands: list[tuple[str, list[str]]] = field(default_factory=list)
    #: It has switched to a branch that it names.
    has_switched: bool = False

    def has_run(self, *names: str) -> bool:
        return any(name in names for name, _ in self.commands)


class Shell:
    """A working folder and variables, either of which may be unknown, and the plan that is being filled in."""

    def __init__(self, folder: str | None, known: Collection[str], walker: Walker) -> None:
        self.folder = folder
        self.known = known
        self.walker = walker
        self.plan = Plan()
        self.variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.arguments: list[Word] = [None]
        self.functions: dict[str, Node] = {}
        self.earlier_folders: list[str | None] = []
        #: The real paths that commands so far have taken as input.
        self.inputs: set[str] = set()
        #: The folders that commands so far have made.
        self.made: set[str] = set()
        #: The folder that it is still in after a `cd` to nowhere, for the commands that run in spite of that.
        self.failed_cd: str | None = None
        #: Whether it may go on after the command has returned, and the shells so far that may.
        self.detached = False
        self.jobs: list[Shell] = []
        self.earlier_git = EarlierGit()
        self._budget = iter(range(limits.SHELL_COMMANDS))

    def fork(self) -> Shell:
        """A subshell. It has variables, functions and folders of its own, and shares the rest."""
        child = object.__new__(Shell)
        vars(child).update(vars(self))
        child.variables, child.functions = dict(self.variables), dict(self.functions)
        child.earlier_folders = list(self.earlier_folders)
        return child

    def inside(self, folders: Iterable[Word]) -> Shell:
        """A subshell that has changed into each of the folders in turn, as `git -C` and `make -C` do."""
        child = self.fork()
        for folder in folders:
            child.folder = child.path(folder)
        return child

    def detach(self) -> Shell:
        """A subshell in the background."""
        child = self.fork()
        child.detached = self.plan.background = True
        self.jobs.append(child)
        return child

    def join(self, branch: Shell) -> None:
        """Go on after a branch that may or may not have run: whatever it changed is no longer known."""
        if branch.folder != self.folder:
            self.folder = None
        self.variables = {name: value for name, value in self.variables.items() if branch.variables.get(name) == value}

    def spend(self) -> None:
        """Count one command. Loops and functions multiply them."""
        if next(self._budget, None) is None:
            raise TooComplex

    def script(self, source: str, stdin: Stream | None = None) -> Stream:
        """Follow shell source, and return its output."""
        return self.walker.script(self, source, stdin or [])

    def run(self, words: Sequence[Word], stdin: Stream) -> Stream:
        """Follow one command, and return its output."""
        return self.walker.command(self, words, stdin)

    def path(self, word: Word) -> str | None:
        """The absolute path that an argument names, if that is known."""
        if not word or "\0" in word or (self.folder is None and not os.path.isabs(word)):
            return None
        return os.path.join(self.folder or "", native_path(word))

    def access(self, word: Word, effect: Effect, **details: Any) -> None:
        """Note an effect on the file that an argument names."""
        if (path := self.path(word)) is None:
            self.plan.opaque = True
            return
        if effect == "replace" and details.get("content") is None and os.path.realpath(path) in self.inputs:
            effect = "update"  # as in `sort f > new && mv new f`, which starts from the present text
        self.plan.accesses.append(Access(path, effect, detached=self.detached, **details))

    def take(self, words: Iterable[Word]) -> None:
        """Note that a command may take these files as its input."""
        self.inputs.update(os.path.realpath(path) for path in map(self.path, words) if path and os.path.isfile(path))

    def open(self, words: Sequence[Word], stdin: Stream) -> Stream:
        """The lines of these files, or of the standard input."""
        self.take(words)
        stream: Stream = []
        late = self.plan.opaque or bool(self.plan.accesses)
        for word in words or ["-"]:
            path = self.path(word)
            stream += stdin if word == "-" else [Access(path, "read", late=late) if path else None]
        return stream

    def show(self, stream: Stream) -> None:
        """Note output that goes to the model."""
        self.plan.accesses += [piece for piece in stream if isinstance(piece, Access)]

    def is_folder(self, path: str) -> bool:
        """Whether a folder is there now, or will be by this point of the command."""
        inside = os.path.join(os.path.normpath(path), "")
        return os.path.isdir(path) or any(os.path.join(made, "").startswith(inside) for made in self.made)

    def below(self, folder: str) -> list[str]:
        """The files in a folder, at any depth, that the agent has read."""
        prefix = os.path.join(os.path.realpath(folder), "")
        return [path for path in self.known if path.startswith(prefix)]

    def unknown(self) -> Stream:
        """The output of a program that may do anything."""
        self.plan.opaque = True
        return [None]


def text_of(stream: Sequence[str | Access | None]) -> str | None:
    """The whole output, if it is known."""
    texts = [piece for piece in stream if isinstance(piece, str)]
    return "".join(texts) if len(texts) == len(stream) else None


def split_options(words: Sequence[Word], valued: str = "", *, leading: bool = False) -> tuple[Options, list[Word]]:
    """Options with their values, and operands. `valued` lists the options that take a value, as in "-n --lines".

    With `leading`, the options end at the first operand, as they do for a program that runs another.
    """
    takes_value = valued.split()
    options: Options = {}
    operands: list[Word] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word is None or word == "-" or not word.startswith("-"):
            operands += [word, *rest] if leading else [word]
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.setdefault(name, []).append(next(rest, None) if name in takes_value and not equals else value)
        else:
            for end, letter in enumerate(word[1:], 2):
                if "-" + letter in takes_value:
                    options.setdefault("-" + letter, []).append(word[end:] or next(rest, None))
                    break
                options.setdefault("-" + letter, []).append("")
    return options, operands


def values(options: Options, names: str) -> list[Word]:
    """The values given for any spelling of an option, as in "-f --force"."""
    return [value for name in names.split() for value in options.get(name, ())]


def follows(*programs: str) -> Callable[[Follow], Follow]:
    """Make a function the one that follows these programs."""

    def register(function: Follow) -> Follow:
        FOLLOWERS.update(dict.fromkeys(programs, function))
        return function

    return register
