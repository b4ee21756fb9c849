"""The presets of servers that are light enough for every run. `make test-presets` tries the others."""

import os
import textwrap

import pytest

from benchmarks.field.flows import Kind
from benchmarks.field.play import MODES, play
from benchmarks.preconditions import race
from stateguard.tools import Rules
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.presets import presets
from tests.support.mcp_wire import proxied
from tests.support.preset_checks import check_preset, installed
from tests.support.programs import stateguard
from tests.support.toy_server import Agent, ToyServer


@pytest.mark.parametrize("name", sorted(presets()))
def test_a_preset_is_a_valid_rules_file(name):
    assert Rules.load(presets()[name].path).data["preset"]["tools"]


@pytest.mark.parametrize(("server", "preset"), [("github", "github-npm"), ("sqlite", "sqlite")])
def test_a_preset_marks_the_reads_of_its_server_so_that_no_flag_is_needed(server, preset):
    check_preset(server, preset)
    flow = next(flow for flow in installed(server).flows if flow.kind == Kind.STALE)
    for mode in (MODES["control"], MODES["default"]):
        assert play(installed(server), None, flow, mode).is_right(mode)


def test_the_dbhub_preset_knows_the_tools_of_several_sources():
    tools = {f"{tool}_{source}": {} for tool in ("execute_sql", "search_objects") for source in ("shop", "crm")}
    assert Catalog(Rules(), "db", tools, {}).preset == "dbhub"


def test_the_sha_that_the_preset_fills_in_closes_the_last_window():
    installed("github")
    assert (race("inference", 3), race("default", 3)) == ((3, 0), (0, 3))


@pytest.fixture
def official():
    """GitHub's own server cannot be installed from a registry. The names are those of its tool list in release 1.10."""
    server = ToyServer()
    issue = server.issue = {"number": 7, "title": "Login fails", "body": "Open the page."}
    pull = server.pull = {"number": 7, "title": "Fix", "head": {"ref": "fix", "sha": "a1b2c3d"}}

    @server.read
    def issue_read(method, owner, repo, issue_number):
        return issue if method == "get" else []

    @server.read
    def pull_request_read(method, owner, repo, pullNumber):
        return pull if method == "get" else []

    @server.write
    def issue_write(method, owner, repo, issue_number=None, body=None):
        issue["body"] = body

    @server.write
    def merge_pull_request(owner, repo, pullNumber, merge_method=None):
        return "merged"

    @server.write
    def pull_request_review_write(method, owner, repo, pullNumber, event=None, commitID=None):
        return f"reviewed {commitID}"

    return server


REPO = {"owner": "orchard", "repo": "till"}


def test_the_official_github_server_has_operations_that_share_a_tool(official):
    agent = Agent(official)
    agent.call("issue_read", method="get", **REPO, issue_number=7)
    for method in ("get", "get_reviews"):
        agent.call("pull_request_read", method=method, **REPO, pullNumber=7)
    review = agent.call("pull_request_review_write", method="create", **REPO, pullNumber=7, event="APPROVE")
    assert review[0]["text"] == "reviewed a1b2c3d"
    official.pull["head"]["sha"] = "e4f5a6b"
    assert not agent.refusal("issue_write", method="update", **REPO, issue_number=7, body="Mine.")
    assert "+e4f5a6b" in agent.refusal("merge_pull_request", **REPO, pullNumber=7, merge_method="squash")
    official.issue["body"] = "Theirs."
    assert "+Theirs." in agent.refusal("issue_write", method="update", **REPO, issue_number=7, body="Mine.")


def test_another_package_adds_a_preset_and_a_decoder(scripted_server, tmp_path):
    files = {
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": """
            [stateguard.presets]
            acme = acme:PRESET
            [stateguard.decoders]
            acme = acme:decode
        """,
        "acme.py": """
            import os

            PRESET = os.path.join(os.path.dirname(__file__), "acme.toml")

            def decode(text):
                return dict(pair.split("~") for pair in text.split(";")) if "~" in text else None
        """,
        "acme.toml": """
            [preset]
            tools = ["read_record", "write_record"]

            [[rule]]
            tool = "write_record"
            effect = "delete"
        """,
        "server.py": """
            from pathlib import Path
            from mcp.server.mcpserver import MCPServer

            server = MCPServer("acme")
            server.tool("read_record", annotations={"readOnlyHint": True})(lambda id: Path(id).read_text())
            server.tool("write_record")(lambda id, size: "ok")
            server.run()
        """,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    options, record = {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}}, tmp_path / "record"
    assert "Preset: acme" in stateguard("lint", "--", *scripted_server.command, **options).stdout
    record.write_text("size~big;shade~red")
    with proxied([scripted_server.command[0], tmp_path / "server.py"], "--compare", "fields", **options) as agent:
        agent.call("read_record", id=str(record))
        record.write_text("size~big;shade~blue")
        assert "@@ shade @@\n-red\n+blue" in agent.refusal("write_record", id=str(record), size="small")
