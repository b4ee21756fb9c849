"""Single steps of a simulated agent. A text stands for a shell command."""

import os
import subprocess
import threading

from tests.support.agent_scenarios import REFUSED

TEN = "".join(f"line {number}\n" for number in range(1, 11))


def read(agent, name, content=TEN):
    file = agent.folder / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(content)
    agent.do(agent.read(name))
    return file


def do(agent, call):
    return agent.do(agent.shell(call) if isinstance(call, str) else call)


def passes(agent, *calls):
    for call in calls:
        result = do(agent, call)
        assert REFUSED not in result, (call, result)


def refused(agent, call):
    result = do(agent, call)
    assert REFUSED in result, (call, result)
    return result


def saving_during(agent, command, save):
    """Run a command in which `sh ../tmp/pause.sh` waits until a person has saved something."""
    paused, resumed = (agent.folder.parent / "tmp" / name for name in ("paused", "resumed"))
    for fifo in (paused, resumed):
        fifo.exists() or os.mkfifo(fifo)
    paused.with_name("pause.sh").write_text(f"echo > {paused}; cat {resumed}\n")

    def person():
        paused.read_text()
        try:
            save()
            agent.ask_watcher("status")
        finally:
            resumed.write_text("")

    (thread := threading.Thread(target=person, daemon=True)).start()
    result = do(agent, command)
    if REFUSED in result:
        subprocess.run(["sh", paused.with_name("pause.sh")], check=True)
    thread.join()
    return result
