"""Jobs of the frameworks. Each includes the framework's own work, which is linear in the tools and in the history."""

import json
import subprocess
from functools import partial

from benchmarks import desk
from benchmarks.growth.jobs import job
from tests.support.frameworks.environments import variables

TITLE = "Three reads and writes of plain tools"


def in_this_process(framework, names, size):
    with desk.rounds(framework, **dict.fromkeys(names, size)) as work:
        yield work


def in_its_environment(framework, names, size):
    command = desk.command(framework, "benchmarks.desk", framework, json.dumps(dict.fromkeys(names, size)))
    with subprocess.Popen(command, env=variables(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:

        def work():
            print(file=agent.stdin, flush=True)
            if "done\n" not in agent.stdout:  # a framework may print other lines
                raise RuntimeError(f"the agent in {framework} has failed")

        yield work


for framework, environment in desk.ENVIRONMENTS.items():
    prepare = partial(in_its_environment if environment else in_this_process, framework)
    register = partial(job, TITLE, 20, interface=framework)
    register("remembered reads", need=1)(partial(prepare, ["reads"]))
    if environment:  # a process takes seconds to start, so one job grows all that may cost in step
        register("tools, calls in the history and items in an argument")(partial(prepare, ["tools", "calls", "items"]))
    else:
        register("tools")(partial(prepare, ["tools"]))
        register("calls in the history")(partial(prepare, ["calls"]))
        register("items in an argument")(partial(prepare, ["items"]))
