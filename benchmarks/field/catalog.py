"""The servers of the benchmark. Each is a module, in the folder `tuned` or in that of a round."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

from benchmarks.isolation import ROOT

HERE = Path(__file__).parent
#: The flows of a round are frozen before the guard meets them.
ROUNDS = sorted(path.parent.name for path in HERE.glob("round_*/__init__.py"))


def modules_of(folder):
    names = sorted(module.name for module in pkgutil.iter_modules([str(HERE / folder)]))
    return {name: importlib.import_module(f"{__package__}.{folder}.{name}") for name in names}


def first_contact_file(folder):
    return HERE / folder / "first_contact.json"


def met_servers():
    """The names of the servers that the guard has met: the tuned ones, and the rounds that have had first contact."""
    folders = ["tuned", *(folder for folder in ROUNDS if first_contact_file(folder).exists())]
    return [name for folder in folders for name in BY_FOLDER[folder]]


BY_FOLDER = {folder: modules_of(folder) for folder in ("tuned", *ROUNDS)}
SERVERS = {name: module for modules in BY_FOLDER.values() for name, module in modules.items()}


def add_server_arguments(parser):
    parser.add_argument("servers", nargs="*", metavar="SERVER", help=f"any of {', '.join(met_servers())}; default: all")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="servers at a time (default: 2)")


def chosen_servers(parser, args, *, guarded=True):
    """The servers that the arguments name. A guard may not meet one whose round still awaits first contact."""
    if args.jobs < 1:
        parser.error("--jobs is at least 1")
    for name in args.servers:
        if name not in SERVERS:
            parser.error(f"there is no server {name!r}; the servers are {', '.join(SERVERS)}")
        if guarded and name not in met_servers():
            parser.error(f"{name} awaits first contact; run python -m benchmarks.field.first_contact")
    return args.servers or met_servers()


def install(names):
    targets = [f".tools/field/{package}/.ready" for name in names for package in SERVERS[name].World.installs]
    if subprocess.run(["make", "-s", *targets], cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("the servers could not be installed; they need npm and micromamba")
