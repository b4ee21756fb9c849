"""Which entries of a tree count: its include and exclude patterns, and .gitignore files on request."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from stateguard import Misuse
from stateguard.adapter import digest, home, visible
from stateguard_adapters.fs.observing.reading import read_entry
from stateguard_adapters.fs.paths import Folder, beneath

# pathspec lets a pattern match all that lies beneath a match, where git judges each entry by itself. So a mark
# is put at the end of each pattern and path. Its wildcards stop at a line feed, so another stands in for that.
_END, _LINE_FEED = "\ud800", "\ud801"
# What each `[:name:]` stands for inside brackets, which pathspec does not know.
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": f" \t\r{_LINE_FEED}",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_BRACKETS = re.compile(r"\\.|\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]")


class _Rule(NamedTuple):
    regex: str
    negated: bool
    folders_only: bool


class Patterns:
    """Lines in the syntax of .gitignore. With `lenient`, one that is not valid matches nothing, as in git."""

    def __init__(self, lines: Iterable[str], *, lenient: bool = False) -> None:
        rules: list[_Rule] = []
        for line in lines:
            try:
                rules += filter(None, [_rule(line)])
            except (ValueError, re.error) as error:
                if not lenient:
                    raise Misuse(f"'{visible(line)}' is not a valid pattern") from error
        # By whether the entry is a folder: the rules that apply, last first, and one expression for them all.
        self._rules = ([rule for rule in reversed(rules) if not rule.folders_only], rules[::-1])
        self._any = [re.compile("|".join(f"({rule.regex})" for rule in some) or "(?!)") for some in self._rules]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if the last pattern that matches is a plain one, False if it is negated, None if there is none."""
        found = self._any[is_folder].match(path.replace("\n", _LINE_FEED) + _END)
        return not self._rules[is_folder][found.lastindex - 1].negated if found and found.lastindex else None


def _rule(line: str) -> _Rule | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    text = line.replace("\n", _LINE_FEED).rstrip(" ")
    if (len(text) - len(text.rstrip("\\"))) % 2:  # the last backslash escapes what follows it
        if not line.endswith(" "):
            raise ValueError("nothing follows the backslash")
        text += " "
    if text.startswith("#") or not text.removeprefix("!").strip("/"):
        return None
    body = re.sub(r"(?<![^/])\*\*$", "**/*", text.removesuffix("/"))
    body = _BRACKETS.sub(lambda found: found[0][0] + re.sub(r"\[:(\w+):\]", _spelt_out, found[0][1:]), body)
    regex, plain = GitIgnoreSpecPattern.pattern_to_regex(body + _END)
    if regex is None:
        raise ValueError("it matches nothing")
    regex = re.sub(r"\(\?P<\w+>", "(?:", regex)  # the groups that count are those around whole rules
    regex = _BRACKETS.sub(lambda found: found[0] if found[0].startswith(("\\", "[^/]")) else f"(?!/){found[0]}", regex)
    re.compile(regex)
    return _Rule(regex, not plain, text.endswith("/"))


def _spelt_out(found: re.Match[str]) -> str:
    if found[1] not in _CLASSES:
        raise ValueError("unknown class of characters")
    return _CLASSES[found[1]]


def literal(path: str) -> str:
    """The pattern that matches one relative path and nothing else."""
    return "/" + "".join("\\" + c if c in "\\*?[] " else c for c in path)


def pattern_list(patterns: str | Iterable[str], what: str) -> tuple[str, ...]:
    """Accept one pattern or several, and refuse those that could never match."""
    found = (patterns,) if isinstance(patterns, str) or not isinstance(patterns, Iterable) else tuple(patterns)
    for pattern in found:
        if (
            not isinstance(pattern, str)
            or pattern.removeprefix("!").strip(" /") in ("", ".")
            or pattern.startswith("#")
        ):
            raise Misuse(f"{what} takes patterns such as '*.py' or 'build/', not {pattern!r}")
        if ".." in pattern.split("/"):
            raise Misuse(f"{what}: '{visible(pattern)}' leads out of the folder that it is relative to")
    found = tuple(pattern[1:] if pattern.startswith("./") else pattern for pattern in found)
    if found:
        Patterns(found)
    return found


class Selection:
    """The verdict on each path, relative to the tree. A folder's own .gitignore must be learnt before its entries."""

    def __init__(self, top: str, include: Sequence[str], exclude: Sequence[str], gitignore: bool) -> None:
        self.gitignore = gitignore
        #: Patterns for files say nothing of folders, and git does not know them: then they only hold entries.
        self.counts_folders = not include and not gitignore
        self._include = Patterns(include) if include else None
        self._exclude = Patterns(exclude) if exclude else None
        # Every check writes to the state folder, so a tree around it would never hold.
        self._state = beneath(os.path.realpath(home()), top)
        self._own: dict[str, Patterns] = {}
        #: The info/exclude of each repository inside the tree, by its prefix. No outer rule reaches into one.
        self._repositories: dict[str, Patterns] = {}
        self._outer: list[tuple[str, Patterns]] = []
        #: Stands for all the .gitignore files learnt so far that bear on a folder, by its prefix.
        self._stamps: dict[str, str] = {}
        self._outer_stamp = ""
        if gitignore:
            self._learn_outer(top)

    def learn(self, prefix: str, text: bytes | None, repository: str | None) -> str:
        """Take in a folder's .gitignore, and its path if it holds a `.git`.

        Returns a stamp that differs whenever the rules for that folder do.
        """
        stamp = self._stamps[prefix[:-1].rpartition("/")[0]] if prefix else self._outer_stamp
        if repository and prefix:
            excluded = _excluded_in(repository)
            self._repositories[prefix], stamp = _parse(excluded), digest(os.fsencode(f"{prefix}\0") + excluded)
        if text:
            self._own[prefix], stamp = _parse(text), digest(stamp.encode() + text)
        self._stamps[prefix[:-1]] = stamp
        return stamp

    def leaves_out(self, path: str, is_folder: bool) -> bool:
        """Whether an entry, and all beneath it, is excluded or ignored."""
        if path == self._state or (self._exclude and self._exclude.verdict(path, is_folder)):
            return True
        return self.gitignore and self._ignored(path, is_folder)

    def leads_to_state(self, prefix: str) -> bool:
        """Whether a folder is one of those that are made along with the state folder."""
        return self._state is not None and self._state.startswith(prefix)

    def counts(self, path: str, is_folder: bool) -> bool:
        """Whether an entry of a folder that is not left out is a member."""
        if self.leaves_out(path, is_folder):
            return False
        if is_folder:
            return self.counts_folders
        if self._include is None:
            return True
        verdict = self._include.verdict(path, False)
        while verdict is None and (path := path.rpartition("/")[0]):  # a folder includes what it holds
            verdict = self._include.verdict(path, True)
        return bool(verdict)

    def reaches(self, path: str, is_folder: bool) -> bool:
        """Whether an entry anywhere in the tree is a member, or a folder that could hold one."""
        parts = path.split("/")
        if any(self.leaves_out("/".join(parts[:depth]), True) for depth in range(1, len(parts) + is_folder)):
            return False
        return is_folder or self.counts(path, False)

    def _ignored(self, path: str, is_folder: bool) -> bool:
        if path.rpartition("/")[2] == ".git":
            return True
        cut = len(path) if self._own or self._repositories else -1
        while cut >= 0:  # the nearest file that has a verdict decides
            cut = path.rfind("/", 0, cut)
            patterns = self._own.get(path[: cut + 1])
            if patterns and (verdict := patterns.verdict(path[cut + 1 :], is_folder)) is not None:
                return verdict
            if patterns := self._repositories.get(path[: cut + 1]):
                return bool(patterns.verdict(path[cut + 1 :], is_folder))
        for lead, patterns in self._outer:
            if (verdict := patterns.verdict(lead + path, is_folder)) is not None:
                return verdict
        return False

    def _learn_outer(self, top: str) -> None:
        """Read the rules of the repository around the tree, unless they ignore the very folder that was named."""
        folders = [top]
        while not os.path.lexists(os.path.join(folders[-1], ".git")):
            if (parent := os.path.dirname(folders[-1])) == folders[-1]:
                return
            folders.append(parent)
        sources = [(folder, _text(folder, ".gitignore")) for folder in folders[1:]]
        for base, text in [*sources, (folders[-1], _excluded_in(folders[-1]))]:
            if text:
                lead, patterns = beneath(top, base), _parse(text)
                if not (lead and patterns.verdict(lead, True)):
                    self._outer.append((f"{lead}/" if lead else "", patterns))
                    self._outer_stamp = digest(os.fsencode(f"{self._outer_stamp} {lead} ") + text)


def _text(folder: str, name: str) -> bytes:
    return read_entry(Folder(None, folder), name)[1].get("content", b"")


def _excluded_in(repository: str) -> bytes:
    """A repository's info/exclude. In a worktree or a submodule, `.git` is a file that says where that lies."""
    folder = os.path.join(repository, ".git")
    if (pointer := _text(repository, ".git")).startswith(b"gitdir: ") and b"\0" not in pointer:
        folder = os.path.join(repository, os.fsdecode(pointer.removeprefix(b"gitdir: ").rstrip(b"\r\n")))
        folder = os.path.join(folder, os.fsdecode(_text(folder, "commondir").rstrip(b"\r\n")))
    return _text(os.path.join(folder, "info"), "exclude")


def _parse(text: bytes) -> Patterns:
    lines = os.fsdecode(text.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n").split("\n")
    return Patterns(lines, lenient=True)


class Extent(NamedTuple):
    """What the handle and the watchers of a tree need to know: where it is, and which entries belong to it."""

    uri: str
    path: str
    #: What the URI of each member starts with.
    base: str
    gitignore: bool
    #: Makes the selection, given the tree's real path.
    selection: Callable[[str], Selection]
