"""Replay AgentDojo's ground-truth tool calls through the guard, in an environment of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    subprocess.run(["make", "-s", ".tools/agentdojo/.ready"], cwd=ROOT, stdout=sys.stderr, check=True)
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(["src", "adapters"]), "STATEGUARD_HOME": home}
        command = [ROOT / ".tools/agentdojo/bin/python", "-m", "benchmarks.agentdojo_replay", *sys.argv[1:]]
        return subprocess.run(command, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
