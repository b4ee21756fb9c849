"""The paths in docs/architecture.md are those that a write takes."""

import importlib
import re
import sys
from functools import reduce
from pathlib import Path

import pytest

from stateguard import Refusal
from stateguard.tools import Call, Depends, Shows, ToolGuard
from stateguard_adapters.fs import File
from tests.support.programs import ROOT
from tests.support.toy_server import Agent, record_server

PAGE = (ROOT / "docs/architecture.md").read_text()
NAMED = r"`([\w/]+)\.py::([\w.]+)`"


def find(path, name):
    package = "stateguard" if (ROOT / f"src/stateguard/{path}.py").exists() else "stateguard_adapters"
    return reduce(getattr, name.split("."), importlib.import_module(f"{package}.{path.replace('/', '.')}"))


def stages_under(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return {find(*found).__code__: found[1] for found in re.findall(rf"(?m)^\| \d\. .*?{NAMED}", section)}


def stages_taken(stages, work):
    taken = []

    def note(frame, event, _):
        if event == "call" and frame.f_code in stages:
            taken.append(stages[frame.f_code])

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return taken


@pytest.mark.parametrize(("path", "name"), sorted(set(re.findall(NAMED, PAGE))))
def test_each_name_exists(path, name):
    assert callable(find(path, name))


def test_a_write_to_a_file_takes_each_stage_once_and_in_order(tmp_path):
    stages, guard = stages_under("One write to a file"), ToolGuard(store="memory:")
    path = Path(tmp_path, "plan.md")
    path.write_text("one")
    guard.begin(Call("read", shows=[Shows(File(path))])).finish()
    write = Call("write", depends=[Depends(File(path), "replace")])

    def be_refused():
        with pytest.raises(Refusal):
            guard.begin(write)

    *judging, refusing, recording = stages.values()
    assert stages_taken(stages, lambda: guard.begin(write).finish()) == [*judging, recording]
    path.write_text("theirs")
    assert stages_taken(stages, be_refused) == [*judging, refusing]


def test_a_write_to_a_record_takes_each_stage_once_and_in_order():
    stages = stages_under("One write to a record")
    agent = Agent(record_server(), '[[rule]]\ntool = "write_record"\nprecondition = { value = "value" }')
    agent.call("read_record", id="a")
    assert len(stages) == 6
    assert stages_taken(stages, lambda: agent.call("write_record", id="a", value=5)) == list(stages.values())
