"""`--no-assume-reads` and `--compare`, given to `wrap`."""

import os
import subprocess

import pytest

from tests.support.client_configs import SAMPLES, option, save, servers, unwrap, wrap
from tests.support.mcp_wire import connected
from tests.support.programs import STATEGUARD

BOTH = ("--no-assume-reads", "--compare", "fields")


def at_a_terminal(answers, *arguments):
    pytest.importorskip("termios")
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, "".join(answer + "\n" for answer in answers).encode())
        command = [STATEGUARD, "wrap", *map(str, arguments)]
        return subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize("later", [False, True], ids=["at once", "for a wrapped entry"])
def test_every_client_takes_them_keeps_them_and_unwraps_to_its_bytes(later):
    originals = {save(place, text): (text.encode(), count) for place, _, count, text in SAMPLES}
    assert (wrap() if later else 0) == 0
    assert wrap(*BOTH) == 0
    wrapped = {path: path.read_bytes() for path in originals}
    for path, (_, count) in originals.items():
        assert [wrapped[path].count(f'"{word}"'.encode()) for word in BOTH] == [count] * 3
    assert wrap() == wrap(*BOTH) == 0
    assert {path: path.read_bytes() for path in originals} == wrapped
    assert unwrap() == 0
    assert all(path.read_bytes() == text for path, (text, _) in originals.items())


def test_an_entry_with_both_starts_and_each_can_be_taken_back(scripted_server):
    config = save(".mcp.json", {"a": {"command": scripted_server.command[0], "args": scripted_server.command[1:]}})
    assert wrap(config, *BOTH) == wrap(config, "--compare", "record", "--assume-reads") == 0
    entry = servers(config)["a"]
    assert option(entry, "--compare") == "record" and not {"fields", "--no-assume-reads"} & set(entry["args"])
    with connected([entry["command"], *entry["args"]]) as client:
        assert client.tools()


def test_a_person_is_asked_once_and_offered_no_option():
    config = save(".mcp.json", {"a": {"command": "x"}})
    done = at_a_terminal("y", config)
    assert done.returncode == 0 and done.stdout.count("[y/N]") == 1 and "assume-reads" not in done.stdout
    assert not set(BOTH) & set(servers(config)["a"]["args"])
