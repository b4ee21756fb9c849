import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working folder, so that no real project's configs are found."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
