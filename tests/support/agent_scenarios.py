"""Sessions that are played on the real coding agents and on their simulations.

Each is a generator for `Agent.play`, and stands for the model and for the person who edits files meanwhile.
"""

import json
import re
import time

REFUSED = "stateguard refused"
# Tidies spaces. The guard cannot tell which files it writes. Claude Code itself strips those at the end of a line.
FORMATTER = """for file in "$@"; do sed -i 's/ *$//; s/  */ /g' "$file"; done\n"""


def passes(call):
    result = yield call
    assert REFUSED not in str(result), result
    return result


def is_refused(call):
    result = yield call
    assert REFUSED in result, result
    return result


def named_reads(agent, refusal):
    """The calls that a refusal tells the model to make."""
    calls = [
        (tool, json.loads(given)) for tool, given in re.findall(r"(Read|read_file|read|view) with (\{.*?\})", refusal)
    ]
    calls = calls or [agent.shell(command) for command in re.findall(r"`((?:cat|sed|head) [^`]+)`", refusal)]
    assert calls, refusal
    return calls


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def overwrite(agent, name, content):
    """Claude Code refuses a stale `Write` by itself, so its open door is the shell."""
    if agent.name == "claude-code":
        return agent.shell(f"cat > {name} <<'END'\n{content}END")
    return agent.write(name, content)


def lost_edit(agent):
    notes = agent.folder / "notes.md"
    notes.write_text("size: open\n")
    yield agent.read("notes.md")
    yield from passes(agent.write("notes.md", "size: small\n"))
    notes.write_text("size: large\n")
    result = yield overwrite(agent, "notes.md", "size: small\ncolour: red\n")
    if not agent.guarded:
        assert notes.read_text() == "size: small\ncolour: red\n", result
        return
    assert notes.read_text() == "size: large\n"
    assert str(notes) in result and "-size: small" in result and "+size: large" in result
    assert "size: large" in (yield named_reads(agent, result))[0]
    yield from passes(overwrite(agent, "notes.md", "size: large\ncolour: red\n"))
    assert notes.read_text() == "size: large\ncolour: red\n"


def swapped_script(agent):
    script, ran = agent.folder / "job.sh", agent.folder / "ran"
    script.write_text("echo one > ran\n")
    assert "echo one" in (yield agent.read("job.sh"))
    script.write_text("echo two > ran\n")
    result = yield agent.shell("cd . && timeout 60 sh job.sh")
    if not agent.guarded:
        assert ran.read_text() == "two\n", result
        return
    assert REFUSED in result and "job.sh" in result and not ran.exists()
    yield named_reads(agent, result)
    yield from passes(agent.shell("sh job.sh"))
    assert ran.read_text() == "two\n"


def reread_and_write_in_one_turn(agent):
    plan = agent.folder / "plan.md"
    plan.write_text("first\n")
    yield agent.read("plan.md")
    plan.write_text("first\nby a person\n")
    read, written = yield [agent.read("plan.md"), agent.write("plan.md", "first\nby the agent\n")]
    if not agent.guarded:
        assert plan.read_text() == "first\nby the agent\n", written
        return
    assert "by a person" in read
    assert REFUSED in written and plan.read_text() == "first\nby a person\n"
    yield from passes(agent.write("plan.md", "first\nby a person\nby the agent\n"))
    assert plan.read_text() == "first\nby a person\nby the agent\n"


RACES = [lost_edit, swapped_script, reread_and_write_in_one_turn]


def swap_during_approval(agent):
    script, ran = agent.folder / "job.sh", agent.folder / "ran"
    script.write_text("echo one > ran\n")
    yield agent.read("job.sh")
    agent.on_approval = lambda arguments: script.write_text("echo two > ran\n")
    result = yield agent.shell("sh job.sh")
    del agent.on_approval
    assert "two" in script.read_text(), "no approval was asked"
    if not agent.guarded:
        assert ran.read_text() == "two\n", result
        return
    assert "since approval was asked" in result and "+echo two" in result and not ran.exists()
    # The swap happened between the command's two hooks, and yet must not count as the command's own work.
    yield named_reads(agent, (yield from is_refused(agent.shell("sh job.sh"))))
    yield from passes(agent.shell("sh job.sh"))
    assert ran.read_text() == "two\n"


def write_format_run(agent):
    (agent.folder / "format.sh").write_text(FORMATTER)
    yield from passes(agent.write("app.sh", "#!/bin/sh\necho one\necho    padded\necho three\n"))
    yield from passes(agent.shell("sh format.sh app.sh"))
    assert "echo padded" in (agent.folder / "app.sh").read_text()
    assert "padded" in (yield from passes(agent.shell("chmod +x app.sh && ./app.sh")))
    yield from passes(agent.edit("app.sh", "echo one", "echo uno"))
    assert "uno" in (yield from passes(agent.shell("./app.sh")))
    assert "made" in (
        yield from passes(agent.shell("cat > gen.sh <<'END'\necho    made\nEND\nsh format.sh gen.sh; sh gen.sh"))
    )
    yield from passes(agent.shell("sh gen.sh && rm gen.sh app.sh"))
    assert not (agent.folder / "app.sh").exists()


def add_formatting_hook(agent, delay):
    """A hook of the person's own, which is quicker than ours or slower."""
    file = agent.home / agent.settings_file
    command = f"sh -c 'cat > /dev/null; sleep {delay}; sed -i \"s/  */ /g\" app.sh'"
    group = {"matcher": "Write|Edit|write_file|replace", "hooks": [{"type": "command", "command": command}]}
    settings = json.loads(file.read_text())
    settings["hooks"][agent.after].insert(1 if delay else 0, group)
    file.write_text(json.dumps(settings))


def formatted_by_a_hook(agent):
    yield from passes(agent.write("app.sh", "echo    one\necho two\n"))
    assert (agent.folder / "app.sh").read_text() == "echo one\necho two\n"
    yield from passes(agent.shell("sh app.sh"))
    yield from passes([agent.edit("app.sh", "echo two", "echo    2\n:"), agent.shell("sh app.sh")])
    assert (agent.folder / "app.sh").read_text() == "echo one\necho 2\n:\n"
    yield from passes(agent.shell("echo x > app.sh"))


def two_edits_in_one_turn(agent):
    file = agent.folder / "ten.txt"
    file.write_text("".join(f"line {number}\n" for number in range(10)))
    yield agent.read("ten.txt")
    yield from passes([agent.edit("ten.txt", "line 2", "second"), agent.edit("ten.txt", "line 9", "ninth")])
    assert "second" in file.read_text() and "ninth" in file.read_text()
    yield from passes(agent.write("ten.txt", "all new\n"))
    assert file.read_text() == "all new\n"


def change_deep_in_a_long_file(agent):
    file = agent.folder / "long.txt"
    lines = [f"line {number} of a file that is too long to be shown whole\n" for number in range(4000)]
    file.write_text("".join(lines))
    yield agent.read("long.txt")
    lines[2500], lines[3000] = "by a person\n", ""
    file.write_text("".join(lines))
    yield from is_refused(agent.shell("rm long.txt"))
    for cut_short in (agent.read("long.txt"), agent.shell("cat long.txt")):
        assert "by a person" not in (yield cut_short)
    refusal = yield from is_refused(agent.shell("rm long.txt"))
    assert "by a person" in "".join((yield named_reads(agent, refusal)))
    yield from passes(agent.shell("rm long.txt"))
    assert not file.exists()


def background_job(agent):
    (agent.folder / "format.sh").write_text(FORMATTER)
    (agent.folder / "later.sh").write_text("until [ -e go ]; do sleep 0.05; done; sh format.sh app.sh; echo over\n")
    yield agent.write("app.sh", "echo    padded\n")
    yield from passes(agent.background("timeout 100 sh later.sh > job.log"))
    wait_for((agent.folder / "job.log").exists)
    yield agent.shell("cat job.log")
    (agent.folder / "go").touch()
    wait_for(lambda: "over" in (agent.folder / "job.log").read_text())
    assert (agent.folder / "app.sh").read_text() == "echo padded\n"
    assert "padded" in (yield from passes(agent.shell("sh app.sh")))
    yield from passes(agent.shell("echo again > job.log"))


def guard_is_protected(agent):
    lock = agent.folder / "stateguard.lock"
    lock.write_text("{}\n")
    yield agent.read("stateguard.lock")
    assert "only the user" in (yield from is_refused(agent.write("stateguard.lock", "[]\n")))
    assert "only the user" in (yield from is_refused(agent.shell("stateguard approve files --yes")))
    assert lock.read_text() == "{}\n"


def broken_rules(agent):
    rules = agent.folder / "stateguard.toml"
    rules.write_text('mode = "enforse"\n')
    refusal = yield from is_refused(agent.write("new.txt", "text\n"))
    assert str(rules) in refusal and "enforse" in refusal and "correct that file" in refusal
    assert not (agent.folder / "new.txt").exists()
    rules.write_text('mode = "enforce"\n')
    yield from passes(agent.write("new.txt", "text\n"))
    assert (agent.folder / "new.txt").exists()


GUARDED = [
    write_format_run,
    two_edits_in_one_turn,
    change_deep_in_a_long_file,
    guard_is_protected,
    broken_rules,
    background_job,
]


def loss_in_a_failed_command(agent):
    file = agent.folder / "lost.txt"
    file.write_text("first\n")
    yield agent.read("lost.txt")
    file.write_text("first\nby a person\n")
    yield from passes(agent.shell('echo new > "$(ls lost.*)"; exit 3'))
    assert file.read_text() == "new\n"


#: The session whose payloads `tests/fixtures/agents` holds.
RECORDED = [*RACES, two_edits_in_one_turn, loss_in_a_failed_command]


def in_sequence(scenarios):
    """One session for them all, as a real agent is slow to start."""

    def session(agent):
        for scenario in scenarios:
            yield from scenario(agent)

    return session


def play(agent, scenario, guarded=True):
    if guarded:
        agent.guard()
    agent.play(scenario(agent))
