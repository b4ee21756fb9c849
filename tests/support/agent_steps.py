"""Single steps of a simulated agent. A text stands for a shell command."""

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
