"""A person edits a script that a coding agent has read. Runs offline, and installs nothing.

This plays the agent: it sends `stateguard hook AGENT` the events that the real program sends around each command.
Usage: python examples/coding_agent.py claude-code|codex|gemini
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from uuid import uuid4

# The two events, the shell tool, and how a command's output is reported.
DIALECTS = {
    "claude-code": ("PreToolUse", "PostToolUse", "Bash", lambda output: {"stdout": output}),
    "codex": ("PreToolUse", "PostToolUse", "Bash", lambda output: output),
    "gemini": ("BeforeTool", "AfterTool", "run_shell_command", lambda output: {"llmContent": output}),
}
if len(sys.argv) != 2 or sys.argv[1] not in DIALECTS:
    sys.exit(__doc__)
agent = sys.argv[1]
before, after, tool, response = DIALECTS[agent]


def hook(**event):
    """The hook prints nothing if the call may go ahead."""
    command = [sys.executable, "-m", "stateguard", "hook", agent]
    event |= {"session_id": "example", "cwd": str(project), "tool_name": tool}
    return subprocess.check_output(command, input=json.dumps(event), text=True)


def shell(command):
    print(f"$ {command}")
    call = {"tool_input": {"command": command}, "tool_use_id": uuid4().hex}
    if printed := hook(hook_event_name=before, **call):
        denial = json.loads(printed)
        print(denial.get("reason") or denial["hookSpecificOutput"]["permissionDecisionReason"], end="\n\n")
        return
    output = subprocess.check_output(command, shell=True, cwd=project, text=True)
    hook(hook_event_name=after, tool_response=response(output), **call)
    print(output)


with tempfile.TemporaryDirectory() as folder:
    os.environ["STATEGUARD_HOME"] = os.path.join(folder, "state")
    project = Path(folder, "project")
    project.mkdir()
    script = project / "job.sh"
    script.write_text("echo original\n")

    shell("cat job.sh")
    print("(A person edits job.sh.)\n")
    script.write_text("echo by a person\n")
    shell("sh job.sh")
    shell(r"printf 'echo original\necho by the agent\n' > job.sh")
    shell("cat job.sh")
    shell(r"printf 'echo by a person\necho by the agent\n' > job.sh")
    shell("sh job.sh")
    print(f"The file now holds:\n{script.read_text()}")
