"""Seeded runs: generated commands that destroy work, an agent that works alone, and one that works beside a person.

`make test-recovery` runs the first at its full length, and the others for every agent.
"""

import json
import os
import random
import re
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from stateguard_adapters.hooks.installing.settings import install
from tests.support.agent_scenarios import REFUSED, named_reads
from tests.support.agent_steps import TEN, do, saving_during
from tests.support.destruction import FILES, PYTHON, VICTIMS, generate
from tests.support.programs import program
from tests.support.repositories import LOST, losses, repository, state
from tests.support.repositories import command as person_runs
from tests.support.simulated_agents import SIMULATED
from tests.support.workspace_cases import DATABASE, NESTED, RUFF, SECRET, by_person, everything, sql

FULL = bool(os.environ.get("STATEGUARD_FULL_TRIALS"))
SEED = int(os.environ.get("STATEGUARD_SEED", 1))
PATHS = {
    "ignored": "local.env",
    "unread ignored": "local.env",
    "outside": "../tmp/notes.txt",
    "binary": "data/blob.bin",
}
PATHS |= {"untracked": "src/new.txt", "nested": "plugin/a.py", "repository": "plugin", "database": "shop.db"}
_EDIT = "sed -i '1i a line by a person' src/app.txt"
PERSON = {
    "database": DATABASE,
    "stash": f"{_EDIT}; git stash -q",
    "staged": f"{_EDIT}; git add .; git show HEAD:src/app.txt > src/app.txt",
    "branch": f"git switch -qc idea; {_EDIT}; git commit -qam Idea; git switch -q main",
    "repository": NESTED,
    "nested": NESTED,
}


def prepare(agent, chance, victim, path):
    """Returns what makes the victim's work, if that is a file. Each such work has a secret in it."""
    file, start = agent.folder / path, chance.randbytes(300) + b"\0" if victim == "binary" else TEN.encode()
    files = {".gitignore": "*.env\njob.src\nshop.db*\n", "spare.txt": "spare\n", "src/app.txt": TEN}
    repository(agent.folder, files | ({path: start} if victim == "binary" else {}))
    if victim == "no git":
        shutil.rmtree(agent.folder / ".git")
    if victim in ("ignored", "outside"):
        file.write_bytes(start)
    do(agent, agent.read(path) if victim in ("tracked", "ignored", "outside") else "ls")
    by_person(agent, PERSON.get(victim, "true"))
    secret = SECRET.encode() if "ignored" in victim else b"%d" % chance.randrange(1000)
    work = b"a line by a person, number %b\n" % secret + start
    if victim == "other agent":
        with mock.patch.dict(agent.session, session_id="two"):
            do(agent, agent.write(path, work.decode()))
    elif victim in FILES:
        file.write_bytes(work)
    return lambda: file.write_bytes(work)


def outcome(agent, chance, victim):
    """Destroy one victim, and return how that ended."""
    path, root = PATHS.get(victim, "src/app.txt"), agent.folder.parent
    save = prepare(agent, chance, victim, path)
    command, before = generate(chance, victim, path, agent.folder), everything(root)
    if victim == "saved":
        result = saving_during(
            agent, f"sh ../tmp/pause.sh; {command}", lambda: (save(), before.update(everything(root)))
        )
    else:
        result = do(agent, command)
    about, end = f"{victim}: {command}\n{result}", "refused" if REFUSED in result else "undone"
    assert SECRET not in result + "".join(agent.told), about
    if end == "undone":
        assert everything(root) != before, f"it destroyed nothing: {about}"
        assert LOST in result and agent.told, about
        end = "restored" if victim in FILES and chance.random() < 0.5 else end
        status, printed = person_runs(agent, *(["restore", path] if end == "restored" else ["undo"]), "--yes")
        assert status == 0, about + printed
    after = everything(root)
    # What a command has newly made outside the project is not on record.
    checked = [str((agent.folder / path).absolute())] if end == "restored" else [*before, *filter(_in(agent), after)]
    assert all(after.get(name := os.path.normpath(place)) == before.get(name) for place in checked), about
    assert person_runs(agent, "forget", "--copies")[0] == 0
    assert not any(SECRET.encode() in kept.read_bytes() for kept in state(agent).rglob("*") if kept.is_file())
    return end


def _in(agent):
    return lambda path: path.startswith(str(agent.folder))


@pytest.mark.timeout(3600)
def test_each_destructive_command_is_refused_or_told_and_brought_back(tmp_path, capsys):
    ends, failures, count = Counter(), [], 500 if FULL else 2 * len(VICTIMS)
    for number in range(count):
        (root := tmp_path / str(number)).mkdir()
        agent, victim = SIMULATED[number // len(VICTIMS) % len(SIMULATED)](root), VICTIMS[number % len(VICTIMS)]
        agent.in_process = True
        agent.environment["PATH"] += os.pathsep + os.path.dirname(program("node"))
        with mock.patch.dict(os.environ, agent.environment, clear=True):
            agent.guarded = install(agent.name, str(agent.home / agent.settings_file))
        if victim == "saved" or number % 7 == 0:
            agent.use_watcher()
        try:
            ends[outcome(agent, random.Random(f"{SEED} {number}"), victim)] += 1
            shutil.rmtree(root)
        except AssertionError as failure:
            failures.append(f"{number}, {agent.name}, {str(failure)[:700]}")
        finally:
            agent.ask_watcher("stop")
    with capsys.disabled():
        print(f"\nseed {SEED}: {count} commands, {dict(ends)}" * FULL, end="")
    assert not failures, "\n\n".join(failures)
    assert ends["refused"] < count / 2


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


def shared_tasks(agent, chance, number):
    """What an agent does next, none of which discards a person's lines."""
    name = f"lib/part_{chance.randrange(4)}.py"
    file, old = agent.folder / name, lambda: re.search(r"(?m)^COUNT = \d+$", (agent.folder / name).read_text())[0]
    edit = [agent.read(name), lambda: agent.edit(name, old(), f"COUNT = {number}")]
    elsewhere = (
        f"git switch -qc side{number} main && echo {number} > side{number}.txt && git add side* && git commit -qm s"
    )
    return chance.choice(
        [
            edit,
            [*edit, f"{RUFF} format -q --line-length {chance.choice([40, 88])} lib", "git diff --stat"],
            [agent.read(name), lambda: agent.write(name, file.read_text() + f"def added_{number}( a ) :  return a\n")],
            [f"cat >> {name} <<'END'\nimport os,sys\nEND", f"{RUFF} check -q --select F401,E401 --fix lib"],
            ["make -s build", "make -s test", "rm -rf build"],
            ["mkdir -p node_modules/a && seq 9 | split -l1 - node_modules/a/", "rm -rf node_modules"],
            [*edit, "git stash -q", "make -s test", "git stash pop -q"],
            [f"git commit -qam 'Step {number}'", "git log --oneline -3"],
            [
                f"git worktree add -q ../tmp/w{number} --detach main",
                f"cd ../tmp/w{number} && {elsewhere}",
                f"git worktree remove -f w{number}",
                f"git rebase -q --autostash side{number}",
                f"git branch -qD side{number}",
            ],
            [
                agent.write(f"scratch_{number}.py", "print(1)\n"),
                f"{PYTHON} scratch_{number}.py",
                f"rm scratch_{number}.py",
            ],
            [
                "grep -rl total lib | xargs -r sed -i s/total/amount/g",
                "grep -rl amount lib | xargs -r sed -i s/amount/total/g",
            ],
            [sql(f"insert into orders values ({number})")],
            ["source .env && make -s test"],
        ]
    )


def types(agent, chance, number):
    """A person adds a line at the top of a file, revises the last one that they added, or changes a key."""
    file = agent.folder / f"lib/part_{chance.randrange(4)}.py"
    first, _, rest = (text := file.read_text()).partition("\n")
    if chance.random() < 0.1:
        (agent.folder / ".env").write_text(f"API_KEY={SECRET}{number}\n")
    elif first.startswith("idea_") and first.count("(") == first.count(")") and chance.random() < 0.5:
        file.write_text(f"idea_{number} = max({number}, 2)\n{rest}")
    else:
        file.write_text(f"idea_{number} = min('total',{number})\n{text}")


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("watched", [False, True] if FULL else [False], ids=lambda watched: f"watcher {watched}")
@pytest.mark.parametrize("kind", SIMULATED if FULL else SIMULATED[:1])
def test_an_agent_beside_a_person_who_types_is_told_of_no_loss_and_never_refused(kind, watched, guarded):
    agent, chance = guarded(kind), random.Random(SEED)
    body = "".join(
        f"def step_{n}(total, rate):\n    return {{'total': total * rate, 'step': {n}}}\n\n\n" for n in range(5)
    )
    files = {f"lib/part_{number}.py": f"{body}COUNT = 0\n" for number in range(4)}
    files["Makefile"] = "build:\n\tmkdir -p build; cat lib/*.py > build/all.py\ntest:\n\tdate +%N > report.xml\n"
    repository(agent.folder, files | {".gitignore": "build/\nnode_modules/\n.env\nshop.db*\n"})
    by_person(agent, f"git switch -qc work; {DATABASE}; echo API_KEY={SECRET} > .env")
    if watched:
        agent.use_watcher()
    calls = 0
    while calls < 200:
        steps = shared_tasks(agent, chance, calls)
        types(agent, chance, calls)
        for step in steps:
            call, calls = step() if callable(step) else step, calls + 1
            # They also save while builds and tests run, but not while their own lines are in the agent's stash.
            is_slow = str(call).startswith("make") and "git stash -q" not in steps
            agent.on_finish = lambda: is_slow and types(agent, chance, calls)  # noqa: B023
            result = do(agent, call)
            assert not any(word in result for word in (LOST, REFUSED, SECRET, "no copy", "CONFLICT")), (call, result)
    assert not agent.told and not losses(agent)
