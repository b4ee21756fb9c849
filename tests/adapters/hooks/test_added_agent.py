"""An agent that another package adds, through the real command and the package's entry point."""

import json
import re
import shutil
import subprocess

import pytest

from stateguard import Misuse
from stateguard_adapters.hooks.agents import FileTool
from tests.support.programs import ROOT, stateguard

PACKAGE = ROOT / "tests/fixtures/agent_package"


@pytest.fixture
def package(tmp_path, monkeypatch):
    shutil.copytree(PACKAGE, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)
    assert stateguard("hook", "install", "acme").stdout.endswith("Restart Acme to load it.\n")
    return tmp_path / "site"


def hook(folder, event, tool, arguments, **fields):
    (group,) = json.loads((folder / "user/.acme/hooks.json").read_text())["hooks"][event]
    assert re.search(group["matcher"], tool)
    payload = {"hook_event_name": event, "session_id": "s", "cwd": str(folder), "tool_name": tool, **fields}
    data = json.dumps(payload | {"tool_input": arguments})
    return subprocess.run(group["hooks"][0]["command"], shell=True, input=data, capture_output=True, text=True)


def problems():
    return [
        row["problem"] for row in json.loads(stateguard("status", "--json").stdout)["hooks"] if row["agent"] == "acme"
    ]


def test_the_package_is_short_uses_public_names_and_is_the_example_in_the_docs():
    source = (PACKAGE / "stateguard_acme.py").read_text()
    assert len(source.splitlines()) < 50
    assert re.findall(r"(?m)^(?:from|import) stateguard.*", source) == [
        "from stateguard_adapters.hooks.agents import Event, FileTool"
    ]
    assert source in (ROOT / "docs/extending.md").read_text()


def test_its_stale_write_is_refused_until_it_reads_again(package, tmp_path):
    def read():
        assert hook(tmp_path, "ToolWillRun", "open", {"file": "a"}).stdout == ""
        assert hook(tmp_path, "ToolDidRun", "open", {"file": "a"}, tool_response=file.read_text()).returncode == 0

    (file := tmp_path / "a").write_text("one\n")
    read()
    file.write_text("two\n")
    refusal = json.loads(hook(tmp_path, "ToolWillRun", "save", {"file": "a", "text": "x"}).stdout)["stop"]
    assert "+two" in refusal and f'Call open with {{"file": "{file}"}}' in refusal
    read()
    passed = hook(tmp_path, "ToolWillRun", "save", {"file": "a", "text": "x"})
    assert (passed.returncode, passed.stdout) == (0, "")
    assert problems() == [None]
    assert "Removed" in stateguard("hook", "uninstall", "acme").stdout


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("import ClassVar", "import Gone", "could not be loaded"), ('"after"', '"later"', "`phases`")],
)
def test_a_broken_package_stops_the_call_and_status_says_why(package, tmp_path, old, new, said):
    module = package / "stateguard_acme.py"
    module.write_text(module.read_text().replace(old, new))
    done = hook(tmp_path, "ToolWillRun", "run", {"command": "true"})
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr
    assert said in problems()[0]


def test_a_tool_that_is_described_wrongly_is_refused():
    with pytest.raises(Misuse, match="not 'write'"):
        FileTool("write", "path")
    with pytest.raises(Misuse, match="needs `new`"):
        FileTool("edit", "path", old="find")
