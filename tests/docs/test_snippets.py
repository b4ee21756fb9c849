"""Run the snippets of the README and the docs, page by page, each page in an empty folder.

`python` and `sh` blocks run; `python continued` extends the previous script; a block with `title="NAME"`
becomes that file; other `toml` and `json` blocks must parse. `sh checkout` blocks are the install and make
commands, which `.ci/run` itself carries out, so here they are only held against the project's files.
"""

import json
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from stateguard.tools import Rules
from tests.support.programs import ROOT, TOOLS, reference_server

PAGES = [
    *(ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING", "SECURITY")),
    *sorted((ROOT / "docs").rglob("*.md")),
    *sorted((ROOT / "benchmarks").rglob("*.md")),
]
BLOCK = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def check_checkout_commands(code):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    makefiles = "\n".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("make/*.mk")))
    for line in code.splitlines():
        line = line.partition("#")[0].strip()
        if install := re.fullmatch(r'(?:pip|pipx|uv tool) install (?:\.|"\.\[([\w,-]+)\]")', line):
            assert not install[1] or set(install[1].split(",")) <= extras.keys()
        elif make := re.fullmatch(r"make ([\w-]+)", line):
            assert re.search(rf"^{make[1]}:", makefiles, re.MULTILINE), line
        else:
            example = re.match(r"python (examples/\S+)", line)
            assert example and (ROOT / example[1]).exists(), f"not an install, make or example command: {line}"


@each_page
def test_the_snippets_of_a_page_work(page, tmp_path, tmp_path_factory):
    folders = [Path(sys.executable).parent, TOOLS / "servers/node_modules/.bin", TOOLS / "git-server/bin"]
    environment = os.environ | {
        "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
    }
    steps = []
    for _, language, info, code in BLOCK.findall(page.read_text()):
        code = textwrap.dedent(code)
        if language == "python" and "continued" in info:
            index = max(i for i, step in enumerate(steps) if step[0] == "python")
            code = steps.pop(index)[2] + code
        steps.append((language, info, code))

    for language, info, code in steps:
        for server in re.findall(r"mcp-server-(filesystem|everything|memory|git)", code):
            reference_server(server)
        if title := re.search(r'title="([^"]+)"', info):
            (tmp_path / title[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title[1]).write_text(code)
        if language == "toml":
            is_rules = title[1].endswith("stateguard.toml") if title else re.search(r"\[\[rule|\[server\.", code)
            (Rules.parse if is_rules else tomllib.loads)(code)
        elif language == "json" and not title:
            json.loads(code)
        elif "checkout" in info:
            check_checkout_commands(code)
        elif language in ("python", "sh") and not title:
            script = tmp_path_factory.mktemp("snippet") / "snippet"
            script.write_text(code)
            command = [sys.executable if language == "python" else "bash", *["-e"] * (language == "sh"), script]
            done = subprocess.run(
                command,
                cwd=tmp_path,
                env=environment | {"PYTHONPATH": str(tmp_path)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=240,
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        else:
            assert title or language == "text", f"a `{language}` block is neither run nor marked as text:\n{code}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_the_tests_that_a_page_names_exist(page):
    for path, name in re.findall(r"\b(tests/[\w/]+\.py)(?:::(\w+))?", page.read_text()):
        assert not name or f"def {name}(" in (ROOT / path).read_text(), f"{path}::{name}"
        assert (ROOT / path).exists(), path


@each_page
def test_the_files_and_folders_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:src/stateguard|adapters|tests|benchmarks|make|examples)/[\w/.-]*)`", page.read_text())
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []
