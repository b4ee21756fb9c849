import pytest

from tests.support.file_agent import Agent


@pytest.fixture
def a(tmp_path, monkeypatch):
    """The file `a` in the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("one\ntwo\nthree\nfour\nfive\n")
    return tmp_path / "a"


@pytest.fixture
def agent(a):
    """An agent that has read `a`."""
    agent = Agent()
    assert agent("read") == "ok"
    return agent
