"""Jobs of the coding-agent hooks, `undo` and `restore`. Hooks are processes, with the watcher that they start."""

import contextlib
import io
import itertools
import json
import os
import subprocess
from pathlib import Path

from benchmarks.growth.jobs import STATEGUARD, job, running
from stateguard_adapters.hooks.answer import answer
from stateguard_adapters.workspace.shell import analyse

TEXT = "".join(f"value_{number} = compute({number})\n" for number in range(40))
#: It makes a change that no reading of the command foresees.
SCRIPT = 'for file in "$@"; do date +%N >> "$file"; done\n'
_numbers = itertools.count()


def as_process(payload):
    done = subprocess.run([*STATEGUARD, "hook", "claude-code"], input=payload, capture_output=True, check=True)
    return done.stdout.decode()


def in_process(payload):
    """For the set-up, which would take minutes with a process for each hook."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        answer("claude-code", payload)
    return printed.getvalue()


def call(tool, arguments, act, hook=as_process):
    """The three hooks of a call that is let through, around `act`, which returns the tool's response."""

    def send(event, **fields):
        return hook(json.dumps({"session_id": "s", "cwd": os.getcwd(), "hook_event_name": event, **fields}).encode())

    fields = {"tool_name": tool, "tool_input": arguments, "tool_use_id": str(next(_numbers))}
    if refusal := send("PreToolUse", **fields):
        raise RuntimeError(refusal)
    send("PostToolUse", **fields, tool_response=act())
    send("PostToolBatch")


def shell(command, hook=as_process):
    def act():
        return {"stdout": subprocess.run(["sh"], input=command, capture_output=True, text=True, check=True).stdout}

    call("Bash", {"command": command}, act, hook)


def enter_project(count):
    """Make and enter a repository with some committed files, and return their names."""
    os.mkdir("project")
    os.chdir("project")
    names = [f"src/{number // 100}/m{number}.py" for number in range(count)]
    for name in names:
        os.makedirs(os.path.dirname(name), exist_ok=True)
        Path(name).write_text(f"# {name}\n{TEXT}")
    Path("job.sh").write_text(SCRIPT)
    setup = "git init -q && git config user.name a && git config user.email a@example.invalid && git config gc.auto 0"
    subprocess.run(f"{setup} && git add -A && git commit -qm Start", shell=True, check=True)
    return names


def make_history(calls):
    """A project in which each of many calls has changed the same file."""
    (name,) = enter_project(1)
    for _ in range(calls):
        shell(f"echo line_{next(_numbers)} >> {name}", in_process)
    return name


@job("Analyse a shell script", 200, "commands")
def _(size):
    script = "".join(f"echo {number} > out{number}\n" for number in range(size))
    return lambda: analyse(script, os.getcwd(), [])


@job("A script writes one file", 500, "files in the project", interface="hook", need=1)
def _(size):
    enter_project(size)
    return lambda: shell("sh job.sh out.csv")


@job("A commit of one file", 500, "files in the project", interface="hook")
def _(size):
    enter_project(size)
    return lambda: shell("date +%N >> out.csv && git add out.csv && git commit -qm Step")


@job("A script changes many files", 30, "files", interface="hook")
def _(size):
    enter_project(size)
    return lambda: shell("sh job.sh src/*/*.py")


@job("A script after many reads", 50, "remembered reads", interface="hook", need=1)
def _(size):
    names = enter_project(size)
    for start in range(0, size, 25):
        shell("cat " + " ".join(names[start : start + 25]), in_process)
    return lambda: shell("sh job.sh out.csv")


@job("A script after a long history of its file", 40, "calls", interface="hook", need=1)
def _(size):
    name = make_history(size)
    return lambda: shell(f"sh job.sh {name}")


@job("A long command", 100, "parts", interface="hook")
def _(size):
    enter_project(1)
    return lambda: shell("".join(f"echo {next(_numbers)} > out{number}\n" for number in range(size)))


@job("Read and edit a file", 1000, "lines", interface="hook")
def _(size):
    enter_project(1)
    (file := Path("long.py").absolute()).write_text("".join(f"value_{number} = {number}\n" for number in range(size)))

    def work():
        text = file.read_text()
        call("Read", {"file_path": str(file)}, lambda: {"type": "text", "file": {"content": text}})
        old, new = "value_7 = ", f"value_7 = {next(_numbers)} + "
        arguments = {"file_path": str(file), "old_string": old, "new_string": new}
        call("Edit", arguments, lambda: file.write_text(text.replace(old, new)) and {"originalFile": text})

    return work


def changing_and(command, *arguments):
    """Work in which the agent runs a command, and the person then takes that back."""

    def work():
        shell(command, in_process)
        running(arguments)()

    return work


@job("Change files and undo that", 30, "files", interface="command line")
def _(size):
    enter_project(size)
    return changing_and("sh job.sh src/*/*.py", "undo", "--yes")


@job("Change one file and undo that", 40, "calls on record", interface="command line", need=1)
def _(size):
    return changing_and(f"sh job.sh {make_history(size)}", "undo", "--yes")


@job("Delete a folder and restore it", 30, "files", interface="command line")
def _(size):
    enter_project(size)
    return changing_and("rm -r src", "restore", "src", "--yes")


@job("List every kept version", 40, "calls on record", interface="command line")
def _(size):
    make_history(size)
    return running(["restore", "--list", "--all", "--json"], ["undo", "--list", "--json"])
