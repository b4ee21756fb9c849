"""The reference pages say what the code does."""

import json
import re
import tomllib

import pytest

from stateguard.cli import COMMANDS
from tests.docs.command_reference import PAGE, parser_of, reference
from tests.support.programs import ROOT, stateguard


def test_the_command_reference_is_current():
    assert PAGE.read_text().split() == reference().split(), "run `make docs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_argument_has_help(name):
    assert [action.dest for action in parser_of(name)._actions if not action.help] == []


def test_every_refusal_code_is_documented():
    source = "\n".join(path.read_text() for folder in ("src", "adapters") for path in (ROOT / folder).rglob("*.py"))
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/refusals.md").read_text())
    assert set(re.findall(r'\bcode="(\w+)"', source)) - set(documented) == set()


def test_the_threat_model_states_each_limit_that_the_benchmark_relies_on():
    limits = tomllib.loads((ROOT / "benchmarks/scenarios/data/limits.toml").read_text())
    page = (ROOT / "docs/threat-model.md").read_text()
    assert limits and [name for name in limits if f"`{name}`" not in page] == []


def test_each_name_in_the_state_folder_is_among_the_stored_formats():
    source = "\n".join(path.read_text() for folder in ("src", "adapters") for path in (ROOT / folder).rglob("*.py"))
    names = set(re.findall(r'\bhome\("([^"]+)"', source))
    page = (ROOT / "docs/formats.md").read_text()
    assert names and [name for name in names if not re.search(rf"`{re.escape(name)}[`/]", page)] == []


def test_each_key_of_the_status_is_among_the_formats():
    page = (ROOT / "docs/formats.md").read_text().partition("`stateguard status --json`")[2]
    assert [key for key in json.loads(stateguard("status", "--json").stdout) if f"`{key}`" not in page] == []
