"""Follow docs/start/framework.md from a wheel, in an empty folder, and compare each output with the page's."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.programs import ROOT, program

BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def test_the_walkthrough_reaches_its_refusal_within_five_commands(tmp_path):
    uv, folder = program(Path(sys.executable).with_name("uv")), tmp_path / "project"
    folder.mkdir()
    environment = {**os.environ, "PATH": f"{tmp_path}/env/bin{os.pathsep}{os.environ['PATH']}"}
    environment.pop("PYTHONPATH", None)
    environment |= {"VIRTUAL_ENV": f"{tmp_path}/env", "UV_CACHE_DIR": f"{tmp_path}/cache"}

    def run(command):
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(f"{uv} venv --python {sys.executable} ../env && {uv} build --wheel --out-dir .. {ROOT}")
    [wheel] = tmp_path.glob("*.whl")
    pin = re.search(r"^pydantic-ai-slim==.*", (ROOT / "requirements-dev.txt").read_text(), re.MULTILINE)[0]
    outputs, shown = [], []
    for language, info, text in BLOCK.findall((ROOT / "docs/start/framework.md").read_text()):
        if "checkout" in info:
            outputs.append(run(f"{uv} {text.strip().replace('.[', f'{wheel}[')} {pin}"))
        elif language == "python":
            (folder / info.split('"')[1]).write_text(text)
        elif language == "sh":
            outputs.append(run(text).replace(str(folder), "/home/you/project"))
        elif outputs:
            shown.append(text)
    assert outputs[1:] == shown
    assert len(outputs) <= 5 and "stateguard refused refund" in outputs[1]
    (folder / "agent.py").write_text((folder / "agent.py").read_text().replace("[StateGuard()]", "[]"))
    assert outputs[1].endswith("in all: 40\n") and run("python agent.py").endswith("in all: 80\n")
