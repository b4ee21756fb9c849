"""The stdio proxies of proxies.toml, and those that are added on the command line."""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.isolation import ROOT
from benchmarks.wire import PATIENCE, Client, NoReply

SERVER = "{server}"


@dataclass(frozen=True)
class Proxy:
    """The fields are explained in proxies.toml."""

    name: str
    run: str
    pin: str = ""
    check: str = ""
    package: str = ""
    files: dict[str, str] = field(default_factory=dict)
    areas: tuple[str, ...] = ("manifests", "state")
    patience: float = PATIENCE

    @property
    def title(self):
        return f"{self.name} {self.package.partition('==')[2]}".strip()

    def command(self, template, server):
        if template == SERVER:
            return list(server)
        first, *rest = shlex.split(template)
        return [self._program(first), *(each for word in rest for each in (server if word == SERVER else [word]))]

    def require(self):
        """End the benchmark now if a program is missing."""
        for template in filter(None, (self.pin, self.check, self.run)):
            self.command(template, [])

    def configure(self, site, server):
        """Write the client's config, from which some proxies take the server."""
        entry = {"command": server[0], "args": server[1:]}
        (site.work / ".mcp.json").write_text(json.dumps({"mcpServers": {"demo": entry}}))

    def approve(self, site, server):
        """Pin the server as it is now. False if the pin command failed."""
        self.configure(site, server)
        for name, text in self.files.items():
            site.path(name).write_text(text)
        if not self.pin and self.run != SERVER:
            with contextlib.closing(self.start(site, server)) as client, contextlib.suppress(NoReply):
                client.initialize()
                page = client.request("tools/list", {})
                while page and page.get("nextCursor"):
                    page = client.request("tools/list", {"cursor": page["nextCursor"]})
        return self.passes(self.pin, site, server)

    def passes(self, template, site, server):
        """Run one of the commands to its end, if the proxy has it."""
        if not template:
            return True
        with site.log.open("ab") as log:
            process = site.process(self.command(template, server))
            done = subprocess.run(**process, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=5 * PATIENCE)
        return done.returncode == 0

    def start(self, site, server, **options):
        return Client(site, self.command(self.run, server), self.patience, **options)

    def _program(self, name):
        if self.package:
            path = str(ROOT / ".tools/peers" / self.package.replace("==", "@") / "bin")
        else:
            path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        if not (program := shutil.which(name, path=path)):
            raise SystemExit(f"{self.name}: {name} is not installed" + ("; run `make bench`" if self.package else ""))
        return os.path.abspath(program)


DIRECT = Proxy("no proxy", SERVER)
_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
STATEGUARD, *PEERS = (Proxy(name, **table) for name, table in _TABLES.items())


def add_options(parser):
    parser.add_argument(
        "--proxy",
        action="append",
        default=[],
        type=_named_command,
        metavar="NAME=COMMAND",
        help=f"measure this stdio proxy too; {SERVER} stands for the server's command line (repeatable)",
    )
    parser.add_argument(
        "--pin",
        action="append",
        default=[],
        type=_named_command,
        metavar="NAME=COMMAND",
        help="the command with which an added proxy pins a server (repeatable)",
    )


def added(parser, args):
    """The proxies that the options describe."""
    proxies = {name: Proxy(name, command) for name, command in args.proxy}
    for name, command in args.pin:
        if name not in proxies:
            parser.error(f"--pin {name}: no --proxy has that name")
        proxies[name] = replace(proxies[name], pin=command)
    for proxy in proxies.values():
        if proxy.name in _TABLES:
            parser.error(f"--proxy {proxy.name}: that name is taken")
        if SERVER not in shlex.split(proxy.run)[1:]:
            parser.error(f"--proxy {proxy.name}: the command needs the word {SERVER}")
    return list(proxies.values())


def _named_command(text):
    name, _, command = text.partition("=")
    if not name or not shlex.split(command):
        raise argparse.ArgumentTypeError(f"expected NAME=COMMAND, not {text!r}")
    return name, command
