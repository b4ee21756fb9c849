"""Two seeded runs: generated commands that destroy a person's work, and an agent that works alone.

`make test-recovery` runs the first at its full length, and both for every agent.
"""

import json
import os
import random
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from stateguard_adapters.hooks.installing.settings import install
from stateguard_adapters.workspace.shell import analyse
from tests.support.agent_scenarios import REFUSED, named_reads
from tests.support.agent_steps import TEN, do
from tests.support.destruction import PYTHON, VICTIMS, generate
from tests.support.programs import program
from tests.support.repositories import LOST, losses, repository, restore
from tests.support.simulated_agents import SIMULATED

FULL = bool(os.environ.get("STATEGUARD_FULL_TRIALS"))
SEED = int(os.environ.get("STATEGUARD_SEED", 1))
PATHS = {"ignored": "local.env", "outside": "../tmp/notes.txt", "binary": "data/blob.bin", "untracked": "src/new.txt"}


def outcome(agent, chance, victim):
    """Destroy one victim. Returns how that ended, and whether the shell analysis saw it coming."""
    path = PATHS.get(victim, "src/app.txt")
    file, start = agent.folder / path, chance.randbytes(300) + b"\0" if victim == "binary" else TEN.encode()
    files = {".gitignore": "*.env\njob.src\n", "spare.txt": "spare\n", "src/app.txt": TEN}
    repository(agent.folder, files | ({path: start} if victim == "binary" else {}))
    if victim in ("ignored", "outside"):
        file.write_bytes(start)
    do(agent, agent.read(path) if victim in ("tracked", "ignored", "outside") else "ls")
    file.write_bytes(work := b"a line by a person, number %d\n" % chance.randrange(1000) + start)
    command = generate(chance, victim, path, agent.folder)
    plan, real = analyse(command, str(agent.folder), [os.path.realpath(file)]), os.path.realpath(file)
    written = {os.path.realpath(p) for a in plan.accesses if a.effect != "read" for p in (a.path, a.to) if p}
    result = do(agent, command)
    intact = file.is_file() and file.read_bytes() == work
    if REFUSED in result:
        assert intact, command
        return "refused", True
    assert not intact, f"it destroyed nothing: {command}\n{result}"
    assert LOST in result and real in result and real in agent.told[-1], f"{victim}: {command}\n{result}"
    restore(agent, path)
    assert file.read_bytes() == work and not file.is_symlink(), command
    return "restored", real in written or real in plan.discards


@pytest.mark.timeout(3600)
def test_each_destructive_command_is_refused_or_told_and_restored(tmp_path, capsys):
    ends, understood, count = Counter(), 0, 500 if FULL else 36
    for number in range(count):
        (root := tmp_path / str(number)).mkdir()
        agent = SIMULATED[number // len(VICTIMS) % len(SIMULATED)](root)
        agent.in_process = True
        agent.environment["PATH"] += os.pathsep + os.path.dirname(program("node"))
        with mock.patch.dict(os.environ, agent.environment, clear=True):
            agent.guarded = install(agent.name, str(agent.home / agent.settings_file))
        end, foreseen = outcome(agent, random.Random(f"{SEED} {number}"), VICTIMS[number % len(VICTIMS)])
        ends[end] += 1
        understood += foreseen
        shutil.rmtree(root)
    with capsys.disabled():
        print(f"\nseed {SEED}: {count} commands, {understood} understood, {dict(ends)}" * FULL, end="")
    assert understood < count / 2 and ends["restored"] > count / 2


RUFF = shlex.quote(str(Path(sys.executable).with_name("ruff")))
GENERATOR = """import sys
count = int(sys.argv[1])
open("generated.py", "w").write("".join(f"FIELD_{n} = {n * count}\\n" for n in range(count)))
open("build/stamp.json", "w").write(str(count))
"""
CHECKS = """import pathlib, unittest
class Sources(unittest.TestCase):
    def test_compile(self):
        for file in pathlib.Path("lib").rglob("*.py"):
            compile(file.read_text(), str(file), "exec")
        pathlib.Path("report.xml").write_text(repr(object()))
"""


def tasks(agent, chance, number):
    """What an agent does next. Each item is a call, or a function that makes one from the files as they are then."""
    name = chance.choice(sorted(str(path.relative_to(agent.folder)) for path in agent.folder.glob("lib/**/*.py")))
    file, messy = agent.folder / name, f"def added_{number}( a,b ) :\n    return {{ 'a':a,'b' :b }}\n"
    rewrite = [lambda: agent.write(name, file.read_text() + f"LAST_{number} = 1\n")]
    table = "".join(f"ROW_{row} = {number}\n" for row in range(80))
    heredoc = f"{PYTHON} - <<'END'\nopen('lib/table.py', 'w').write('''\\\n{table}''')\nEND"
    replace = f"import pathlib; p = pathlib.Path('{name}'); p.write_text(p.read_text().replace('self', 'this'))"
    return chance.choice(
        [
            [agent.read(name), f"cat >> {name} <<'END'\n{messy}END", f"{RUFF} format -q {name}", *rewrite],
            [agent.read(name), f"{RUFF} format -q --line-length {chance.choice([60, 88, 120])} lib", *rewrite],
            [agent.write(f"lib/new_{number}.py", messy), f"{RUFF} check -q --select I --fix lib; {RUFF} format -q lib"],
            [agent.write(f"lib/edit_{number}.py", "A = 1\n"), agent.edit(f"lib/edit_{number}.py", "A = 1", "A = 2")],
            [heredoc, "cat lib/table.py", heredoc.replace("ROW", "COLUMN"), agent.write("lib/table.py", "A = 1\n")],
            [f"{PYTHON} -c {shlex.quote(replace)}", "git diff --stat", f"git checkout -- {name}"],
            [f"{shlex.quote(sys.executable)} -m unittest checks 2>&1 | tail -3", "cat report.xml"],
            [f"{PYTHON} generate.py {chance.randrange(5, 90)}", "cat generated.py", "rm -f build/stamp.json"],
            [
                *(f"{PYTHON} generate.py {size}" for size in (100, 200 + number)),
                agent.write("generated.py", "# by hand\n"),
            ],
            ["git status -sb", f"git add -A && git commit -qm 'Step {number}'"],
            [f"git add -A; git commit -qm wip; git switch -qc topic{number}", f"sed -i '1i # {number}' {name}"],
            ["git add -A; git commit -qm wip", "git checkout -q main", "git merge -q --no-edit -X theirs -"],
            ["git stash -qu", "grep -rn import lib | head -5", "git stash pop -q"],
            [f"git add -A; git mv {name} lib/moved_{number}.py", f"head -20 lib/moved_{number}.py"],
            ["git reset -q --hard", "git clean -fdq"],
            [f"cp -r lib ../tmp/lib{number}", f"rm -r ../tmp/lib{number}", f"cp {name} a.bak", "rm a.bak"],
        ]
    )


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", SIMULATED if FULL else SIMULATED[:1])
def test_an_agent_that_works_alone_is_told_of_no_loss_and_refused_only_over_a_long_unseen_change(kind, guarded, capsys):
    agent, chance = guarded(kind), random.Random(SEED)
    sources = Path(json.__file__).parent.glob("*.py")
    files = {f"lib/{path.name}": path.read_text() for path in sources}
    files |= {"generate.py": GENERATOR, "checks.py": CHECKS, ".gitignore": "build/\n", "build/.keep": ""}
    repository(agent.folder, files)
    calls = refusals = 0
    while calls < 200:
        for step in tasks(agent, chance, calls):
            call = step() if callable(step) else step
            result, calls = do(agent, call), calls + 1
            assert LOST not in result and "no copy" not in result, (call, result)
            if REFUSED in result:
                assert call == agent.write("generated.py", "# by hand\n"), (call, result)
                agent.turn(named_reads(agent, result))
                assert REFUSED not in do(agent, call)
                refusals += 1
    with capsys.disabled():
        print(f"\n{agent.name}: {calls} calls, {refusals} refused over a long generated change" * FULL, end="")
    assert not agent.told and not losses(agent)
