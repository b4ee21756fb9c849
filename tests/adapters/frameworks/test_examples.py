import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("name", ["langchain_agent", "openai_agent", "pydantic_ai_agent"])
def test_the_example_is_refused_once_and_keeps_both_changes(name, tmp_path):
    command, environment = [sys.executable, EXAMPLES / f"{name}.py"], os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("stateguard refused write_file") == 1
    assert done.stdout.endswith("The file now holds:\nsize: large\ncolour: red\n\n")
