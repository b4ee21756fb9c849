"""The reference git server, through the proxy, with no configuration."""

import subprocess

import pytest

from tests.support.mcp_wire import connected, proxied
from tests.support.programs import program, reference_server


class Repository:
    def __init__(self, path, client):
        self.path, self.client = path, client
        path.mkdir()
        self.git("init", "-b", "main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.com")

    def git(self, *arguments):
        done = subprocess.run([program("git"), *arguments], cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout

    def stage(self, name, content):
        (self.path / name).write_text(content)
        self.git("add", name)

    def call(self, tool, **arguments):
        result = self.client.call(f"git_{tool}", repo_path=str(self.path), **arguments)
        assert not result.get("isError"), result

    def refusal(self, tool, **arguments):
        return self.client.refusal(f"git_{tool}", repo_path=str(self.path), **arguments)

    def start(self):
        self.stage("a.txt", "one\n")
        self.git("commit", "-m", "first")
        return self


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with proxied(reference_server("git"), "--home", tmp_path_factory.mktemp("home")) as client:
        yield client


@pytest.fixture
def repo(client, tmp_path):
    return Repository(tmp_path / "repo", client).start()


def test_without_the_guard_a_commit_takes_in_what_someone_else_staged(tmp_path):
    with connected(reference_server("git")) as client:
        repo = Repository(tmp_path / "repo", client).start()
        repo.stage("a.txt", "two\n")
        repo.call("diff_staged")
        repo.stage("keys.env", "theirs\n")
        repo.call("commit", message="mine")
    assert "keys.env" in repo.git("show", "--stat")


@pytest.mark.parametrize("look", ["diff_staged", "status"])
def test_a_commit_is_refused_when_what_is_staged_differs_from_what_was_seen(repo, look):
    repo.stage("a.txt", "two\n")
    repo.call(look)
    repo.stage("a.txt", "three\n")
    refusal = repo.refusal("commit", message="mine")
    assert ("++three" in refusal) == (look == "diff_staged") and "Call git_diff_staged" in refusal
    assert repo.refusal("reset")
    assert repo.git("log", "--format=%s") == "first\n"
    repo.call("diff_staged")
    repo.call("commit", message="mine")


def test_the_agents_own_staging_does_not_pass_off_someone_elses(repo):
    repo.call("diff_staged")
    repo.stage("keys.env", "theirs\n")
    (repo.path / "a.txt").write_text("two\n")
    repo.call("add", files=["a.txt"])
    assert "keys.env" in repo.refusal("commit", message="mine")


@pytest.mark.parametrize("look", ["log", "diff_staged", "status"])
def test_a_commit_is_refused_when_the_branch_has_moved(repo, look):
    repo.stage("a.txt", "two\n")
    repo.call(look)
    moved = repo.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "theirs").strip()
    repo.git("update-ref", "HEAD", moved)
    refusal = repo.refusal("commit", message="mine")
    assert "Call git_log" in refusal and ("theirs" in refusal) == (look == "log")
    repo.call("log", max_count=1)
    repo.call("commit", message="mine")


def test_a_commit_is_refused_when_someone_has_switched_branches(repo):
    repo.stage("a.txt", "two\n")
    repo.call("diff_staged")
    repo.git("checkout", "-b", "release")
    assert "Call git_status" in repo.refusal("commit", message="mine")
    repo.call("status")
    repo.call("commit", message="mine")


def test_an_ordinary_working_run_raises_no_alarm(client, tmp_path):
    repo = Repository(tmp_path / "repo", client)
    for number in range(3):
        repo.call("status")
        (repo.path / f"{number}.txt").write_text("new\n")
        repo.call("add", files=["."])
        repo.call("diff_staged", context_lines=number)
        (repo.path / "0.txt").write_text(f"edited {number}\n")
        repo.call("diff_unstaged")
        repo.call("add", files=["0.txt"])
        repo.call("commit", message=f"step {number}")
        repo.call("log", max_count=number + 1)
        repo.call("create_branch", branch_name=f"topic{number}")
        repo.call("checkout", branch_name=f"topic{number}")
        (repo.path / "0.txt").write_text(f"on the branch {number}\n")
        repo.call("add", files=["0.txt"])
        repo.call("reset")
        repo.call("add", files=["0.txt"])
        repo.call("commit", message="on the branch")
        repo.call("checkout", branch_name="main")
    assert repo.git("rev-list", "--count", "--all") == "6\n"
