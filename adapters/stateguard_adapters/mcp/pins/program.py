"""Find, in a command line, the thing that is the server: a script, a module, a package or an image."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple


def _words(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


_SHELLS = _words("sh bash dash zsh fish")
_INTERPRETERS = _SHELLS | _words(
    "python pypy py node nodejs deno bun tsx ts-node ruby perl php lua rscript julia java dotnet pwsh powershell"
)
_WRAPPERS = _words("env timeout nice nohup")
_RUNNERS = _WRAPPERS | _words(
    "cmd uv uvx npx npm pnpm pnpx yarn bunx pipx poetry pdm hatch conda pixi go docker podman fastmcp mcp"
)
_SUBCOMMANDS = _words("run exec dlx tool x /c")
_FOLDER_FLAGS = _words("--directory --cwd --chdir -C")
_VALUE_FLAGS = _FOLDER_FLAGS | _words(
    "--with --from --project --python --package --spec --env --env-file --volume --mount --name --network --user",
    "--require --import --loader --config --extra --group --index --platform --workdir --entrypoint -W -X -cp",
)
_OWN_VALUE_FLAGS = {
    **dict.fromkeys(["docker", "podman"], _words("-e -v -p -u -w")),
    **dict.fromkeys(["npx", "uv", "uvx"], _words("-p -w")),
    "node": _words("-r"),
    "env": _words("-u"),
    "conda": _words("-n"),
}
# A flag, a variable's setting or a duration: never the server's name.
_OPTION = re.compile(r"-|\w+=(?!=)|[\d.]+[smh]?$")
_GENERIC = frozenset(["server", "index", "main", "__main__", "app", "cli", "mcp", "run", "src", "dist", "build", "bin"])


class Program(NamedTuple):
    """The server in a command line: the `word` that names it, and its entry `script` if that is on this machine."""

    word: str
    script: str | None = None

    @property
    def name(self) -> str:
        """A name that stays the same from version to version and from checkout to checkout."""
        parts = [part for part in re.split(r"[/\\]", self.word) if part.strip(".")] or ["server"]
        parts[-1] = re.split(r"(?<=.)(?:@|==|:)", parts[-1])[0]
        if self.script or parts[-1].endswith((".exe", ".py", ".js")):
            parts[-1] = os.path.splitext(parts[-1])[0]
        telling = next((part for part in reversed(parts[-3:]) if part not in _GENERIC), parts[-1])
        return re.sub(r"[^\w.-]+", "-", telling).strip(".-")[:100] or "server"


def find_program(command: Sequence[str]) -> Program:
    """Look past interpreters and package runners. Files that come after the server's name are its data."""
    runner, folder, words = "", "", iter(command)
    guess: Program | None = None
    for word in words:
        if known := _runner_name(word):
            runner = known
        elif program := _named_by_flag(runner, word, words, folder):
            return program
        elif runner in _INTERPRETERS - _SHELLS and word in ("-c", "-e", "--eval"):
            break
        elif _OPTION.match(word):
            folder = _skip_option(runner, word, words) or folder
        elif not runner or runner in _WRAPPERS:
            return Program(word, _executable_script(word))
        elif word not in _SUBCOMMANDS or runner in _SHELLS:
            if os.path.isfile(path := os.path.join(folder, word)):
                return Program(word, path)
            guess = guess or Program(word)
            if runner not in _INTERPRETERS:  # after an interpreter, this may be the value of a flag unknown here
                break
    return guess or Program(runner or "server")


def _named_by_flag(runner: str, flag: str, words: Iterator[str], folder: str) -> Program | None:
    """The program in the next word, if the flag says that it is a module or a shell's text."""
    if flag == "-m" and runner not in ("docker", "podman"):
        module = next(words, "")
        stem = os.path.join(folder, *module.split("."))
        return Program(module, next(filter(os.path.isfile, (f"{stem}.py", f"{stem}/__main__.py")), None))
    if runner in _SHELLS and re.fullmatch(r"-[a-z]*c", flag):
        return _in_shell_text(next(words, ""), runner)
    return None


def _skip_option(runner: str, option: str, words: Iterator[str]) -> str:
    """Use up the option's value, if it takes one. Returns the working folder that it names, or nothing."""
    flag, _, value = option.partition("=")
    if option in _VALUE_FLAGS or option in _OWN_VALUE_FLAGS.get(runner, ()):
        value = next(words, "")
    return value if flag in _FOLDER_FLAGS else ""


def _runner_name(word: str) -> str | None:
    """The plain name of a known runner, such as `python` for `/usr/bin/python3.11` and `python.exe`."""
    name = re.sub(r"(?:\d[\d.]*t?)?(?:\.exe|\.cmd)?$", "", os.path.basename(word).lower())
    return name if name in _INTERPRETERS or name in _RUNNERS else None


def _in_shell_text(text: str, shell: str) -> Program:
    try:
        words = shlex.split(re.split(r"&&|;", text)[-1])
    except ValueError:
        words = []
    words = words[1:] if words[:1] == ["exec"] else words
    return find_program(["env", *words]) if words else Program(shell)


def _executable_script(word: str) -> str | None:
    """The program itself, if it is a script. A compiled one could be anybody's interpreter."""
    places = [""] if os.path.dirname(word) else os.get_exec_path()
    for path in (os.path.join(place, word) for place in places):
        if os.path.isfile(path) and os.access(path, os.X_OK | os.R_OK):
            with open(path, "rb") as stream:
                return path if stream.read(2) == b"#!" else None
    return None
