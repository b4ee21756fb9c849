import pytest

from tests.support.repositories import repository

APP = "".join(f"def step_{number}():\n    return {number}\n\n\n" for number in range(6)) + "VERSION = 1\n"


@pytest.fixture
def app():
    """Makes the agent's project a repository, in which it has read app.py. Returns that file."""

    def make(agent):
        repository(agent.folder, {"app.py": APP, "other.txt": "one\ntwo\nthree\n", ".gitignore": "*.env\nbuild/\n"})
        agent.do(agent.read("app.py"))
        return agent.folder / "app.py"

    return make


@pytest.fixture
def edited(app):
    """The same, after which a person has added a line."""

    def make(agent):
        file = app(agent)
        file.write_text("BY_A_PERSON = True\n" + APP)
        return file

    return make
