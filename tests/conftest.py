import pytest


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Each test, and every process that it starts, gets a state folder of its own."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("STATEGUARD_HOME", str(folder))
    return folder
