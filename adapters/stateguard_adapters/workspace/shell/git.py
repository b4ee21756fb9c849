"""The git commands that throw away work, and those that rely on the branch or show it."""

from __future__ import annotations

import os
from functools import partial

from stateguard_adapters.fs.git import fields, git, top_of, without_filters
from stateguard_adapters.workspace.files.kinds import CACHES
from stateguard_adapters.workspace.files.repository import path_in, work_trees
from stateguard_adapters.workspace.plans.plan import Drop
from stateguard_adapters.workspace.shell import writers
from stateguard_adapters.workspace.shell.state import Options, Shell, Stream, Word, follows, split_options, values

#: These change no file in the work tree.
_INERT = """add blame branch cat-file describe diff fetch grep log ls-files remote rev-list rev-parse shortlog show
    status"""
_VALUED = {
    "checkout": "-b -B --orphan",
    "switch": "-c -C",
    "restore": "-s --source",
    "clean": "-e --exclude",
    "commit": "-m --message -F --file -C -c --author --date --fixup --squash",
    "stash": "-m --message",
    "push": "-o --push-option",
}
_SHOWS_BRANCH = ("branch", "checkout", "rev-parse", "status", "switch", "symbolic-ref")
_MERGES = ("am", "cherry-pick", "merge", "pull", "rebase", "revert")
_UNDER_WAY = "--abort --continue --skip --quit --dry-run"


@follows("git")
def _git(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    general, rest = split_options(arguments, "-C -c --git-dir --work-tree", leading=True)
    shell = shell.inside(values(general, "-C"))
    command = (rest[0] if rest else "status") or ""
    if shell.folder and not values(general, "--git-dir --work-tree"):
        if rest == ["rev-parse", "--show-toplevel"]:
            return [top_of(os.path.realpath(shell.folder)), "\n"]
        options, operands = split_options(rest[1:], _VALUED.get(command, ""))
        _follow_branch(shell, shell.folder, command, rest[1:], options)
        if command == "mv" and not values(options, "-n --dry-run"):
            for source, destination in writers.destinations(shell, {}, operands):
                writers.move(shell, source, destination)
            return [None]
        is_dry_run = values(options, "--dry-run") or ("-n" in options and command != "commit")
        if not is_dry_run and not values(options, "--cached -p --patch"):
            _follow_files(shell, command, options, operands, rest)
            shell.plan.drops += _drops(shell, shell.folder, command, options, operands)
        shell.earlier_git.commands.append((command, [*options, *filter(None, operands)]))
    return [None] if command in _INERT.split() else shell.unknown()


def _follow_branch(shell: Shell, folder: str, command: str, arguments: list[Word], options: Options) -> None:
    """Note whether a command relies on the branch, shows it or switches it."""
    plan = shell.plan
    plan.folders.append(folder)
    plan.merges |= command in (*_MERGES, "apply", "checkout", "restore")
    if command in _SHOWS_BRANCH:
        plan.shows_branch.append(folder)
    if command in ("checkout", "switch") and "--" not in arguments:
        names = [word for word in arguments if word == "-" or not (word or "").startswith("-")]
        is_file = command == "checkout" and "-b" not in arguments and os.path.lexists(shell.path([*names, ""][0]) or "")
        shell.earlier_git.has_switched |= bool(names) and not is_file
    moves_it = command in ("commit", "push", *_MERGES) or (command == "reset" and values(options, "--hard --soft"))
    if moves_it and not shell.earlier_git.has_switched and not values(options, _UNDER_WAY):
        plan.on_branch.append(folder)


def _follow_files(shell: Shell, command: str, options: Options, operands: list[Word], words: list[Word]) -> None:
    """Note the files whose uncommitted work a command throws away, or commits."""
    forced = values(options, "-f --force --discard-changes")
    named = words[words.index("--") + 1 :] if "--" in words else operands
    is_forced_switch = command in ("checkout", "switch") and forced and "--" not in words
    if command == "clean" and "-i" not in options:
        _clean(shell, options, operands)
    elif is_forced_switch or (command == "reset" and "--hard" in options):
        _discard_tracked(shell, [":/"], staged=True)
    elif command == "restore" and (values(options, "-W --worktree") or not values(options, "-S --staged")):
        _discard_tracked(shell, named, staged=bool(values(options, "-S --staged")))
    elif command == "checkout" and not values(options, "-b -B --orphan"):
        is_file = os.path.lexists(shell.path([*named, ""][0]) or "")
        from_commit = named != operands if "--" in words else not is_file
        _discard_tracked(shell, named, staged=from_commit and "*" not in str(named[:1]))
    elif command == "rm" and forced:
        _discard_tracked(shell, named, staged=True)
    elif command == "worktree" and operands[:1] == ["remove"] and forced and (name := operands[-1]):
        trees = [tree for tree in work_trees(shell.folder or "") if tree.endswith(os.sep + name.rstrip("/"))]
        writers.remove(shell, trees[0] if len(trees) == 1 else name, recursive=True)
    elif command == "commit" and shell.folder:
        _commit(shell, shell.folder, options, [word for word in operands if word])


def _commit(shell: Shell, folder: str, options: Options, named: list[str]) -> None:
    plan = shell.plan
    plan.commits.append(folder)
    plan.commits_named = bool(named) and not values(options, "-i --include")
    adds = [given for earlier, given in shell.earlier_git.commands if earlier == "add"]
    if named or values(options, "-a --all"):
        adds.append(["-u", *named])
    for given in adds:
        untracked = [] if {"-u", "--update"} & set(given) else ["--others", "--exclude-standard"]
        pathspecs = [word for word in given if not word.startswith("-")] or [":/"]
        plan.stages.append(partial(_listed, shell, "ls-files", "--modified", *untracked, "--", *pathspecs))


def _drops(shell: Shell, folder: str, command: str, options: Options, operands: list[Word]) -> list[Drop]:
    """The commits and stashes that would go. After a part that may have saved them, that cannot be foreseen."""
    names = [word for word in operands if word]
    if len(names) < len(operands):
        return []
    is_first = not shell.earlier_git.has_run("branch", "commit", "push", "stash", "tag", *_MERGES)
    if command == "push":
        return _forced_pushes(folder, options, names, is_first)
    if not is_first:
        return []
    is_forced_deletion = "-D" in options or (values(options, "-d --delete") and values(options, "-f --force"))
    if command == "branch" and is_forced_deletion and not values(options, "-r --remotes"):
        return [Drop(folder, "branch", names)]
    if command == "reset" and "--hard" in options and names and not shell.earlier_git.has_switched:
        return [Drop(folder, "reset", names)]
    if command == "stash" and names[:1] == ["clear"]:
        return [Drop(folder, "stash", [])]
    if command == "stash" and names[:1] in (["drop"], ["pop"]):
        which = [*names[1:], "0"][0]
        which = f"stash@{{{which}}}" if which.isdecimal() else which
        return [Drop(folder, "stash" if names[0] == "drop" else "pop", [which])]
    return []


def _forced_pushes(folder: str, options: Options, names: list[str], is_first: bool) -> list[Drop]:
    remote, *specifications = names or [""]
    is_forced, drops = bool(values(options, "-f --force")), []
    is_leased = "--force-with-lease" in options and not is_forced
    for specification in specifications or ["HEAD"]:
        source, _, branch = specification.removeprefix("+").partition(":")
        if source and (is_leased or is_forced or specification.startswith("+")):
            drops.append(Drop(folder, "push", [remote, source if is_first else "", branch or source], is_leased))
    return drops


def _clean(shell: Shell, options: Options, operands: list[Word]) -> None:
    """Follow `git clean`, by having `git ls-files` list the same files."""
    ignored = "-x" in options or "-X" in options
    earlier = [(command, set(given)) for command, given in shell.earlier_git.commands]
    is_saved = any(c == "add" or (c == "stash" and given & {"-u", "--include-untracked"}) for c, given in earlier)
    if is_saved and not ignored:
        return
    listing = ["--others", *(["--exclude-standard", "--ignored"] if "-X" in options or is_saved else [])]
    if "--ignored" not in listing:
        listing += [f"--exclude={name}" for name in CACHES] if ignored else ["--exclude-standard"]
    listing += [f"--exclude={pattern or '*'}" for pattern in values(options, "-e --exclude")]
    listing += [] if "-d" in options or operands else ["--directory"]
    pathspecs = _pathspecs(shell, operands or ["."])
    paths = _listed(shell, "ls-files", *listing, "--", *pathspecs) if pathspecs else []
    takes_repositories = len(values(options, "-f --force")) > 1 and "--directory" not in listing
    _discard(shell, [path for path in paths if takes_repositories or os.path.islink(path) or not os.path.isdir(path)])


def _discard_tracked(shell: Shell, words: list[Word], *, staged: bool) -> None:
    """Note the changed files that are put back. Only git can tell those from clean ones, and a branch from a path."""
    pathspecs = _pathspecs(shell, words)
    shell.plan.resets |= staged
    if not pathspecs or shell.earlier_git.has_run("commit", "stash"):
        return
    paths = _listed(shell, "ls-files", "--modified", "--", *pathspecs)
    if staged and (top := top_of(os.path.realpath(shell.folder or ""))):
        names = fields(git(shell.folder or "", "diff-index", "-z", "--cached", "--name-only", "HEAD", "--", *pathspecs))
        paths += [path_in(top, name) for name in names]
    _discard(shell, list(dict.fromkeys(paths)))


def _pathspecs(shell: Shell, words: list[Word]) -> list[str]:
    for word in words:
        if (path := shell.path(word)) and os.path.isfile(path):
            shell.access(path, "incidental")
    return [word for word in words if word]


def _listed(shell: Shell, command: str, *arguments: str) -> list[str]:
    """The absolute paths that a git command lists."""
    folder = os.path.realpath(shell.folder or "")
    settings = without_filters(folder) if "--modified" in arguments else {}
    names = fields(git(folder, command, "-z", *arguments, settings=settings))
    return [os.path.normpath(os.path.join(folder, name)) for name in names]


def _discard(shell: Shell, paths: list[str]) -> None:
    shell.plan.discards += paths
    writers.endanger(shell, [path for path in paths if path in shell.known])
