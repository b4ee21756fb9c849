"""What must hold of a preset in front of its real server."""

import json
import subprocess

from benchmarks.field.agent import site_of
from benchmarks.field.catalog import SERVERS
from benchmarks.field.flows import INSTALLED
from benchmarks.field.play import MODES, new_world
from stateguard_adapters.records.calls.presets import presets
from tests.support.programs import STATEGUARD, unavailable


def installed(name):
    server = SERVERS[name]
    if not all((INSTALLED / each / ".ready").exists() for each in server.World.installs):
        unavailable(f"the server {name} is not installed")
    return server


def check_preset(name, preset, service=None):
    """It is picked with no flag, leaves the server well covered, and names only tools and arguments that exist."""
    with new_world(installed(name), service, MODES["default"]) as world:
        for options in ([], ["--rules", presets()[preset].path]):
            command = [STATEGUARD, "lint", "--json", "--timeout", "180", *options, "--", *map(str, world.command)]
            done = subprocess.run(**site_of(world).process(command), stdin=subprocess.DEVNULL, capture_output=True)
            report = json.loads(done.stdout)
            assert (report["preset"], done.returncode) == (preset, 0), report["findings"]
