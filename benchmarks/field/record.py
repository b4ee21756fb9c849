"""Record the flows of the tuned servers, unguarded, so that `python -m benchmarks.field.score` can judge them."""

import argparse
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.field import recordings
from benchmarks.field.agent import Agent, FlowError
from benchmarks.field.catalog import SERVERS, add_server_arguments, chosen_servers, install
from benchmarks.field.flows import Kind
from benchmarks.field.play import MODES, new_world
from benchmarks.isolation import leave_the_network
from benchmarks.wire import NoReply

RECORDER = [sys.executable, str(Path(__file__).with_name("recorder.py")), "proxy", "--"]


def record(server, service, flow):
    """One flow as a conversation. Raises `FlowError` if it does not go as it does with no guard."""
    with new_world(server, service, MODES["control"]) as world, contextlib.closing(Agent(world, RECORDER)) as agent:
        try:
            agent.restart()
            harmed = flow.steps(agent, world)
        except NoReply as error:
            raise FlowError(f"{error}\n{world.site.log.read_text(errors='replace')[-600:]}") from None
        if flow.kind == Kind.STALE and not harmed:
            raise FlowError("its write did no harm")
        conversation = recordings.conversation_in(world.site.home)
    return {**conversation, "flows": [{"name": flow.name, "kind": flow.kind, "steps": [0, len(conversation["steps"])]}]}


def record_server(name):
    """Save a server's file. Returns whether it has every flow."""
    server, conversations = SERVERS[name], []
    with server.World.shared_service() as service:
        for flow in server.flows:
            try:
                conversations.append(record(server, service, flow))
            except FlowError as error:
                print(f"{name} {flow.name} is left out: {error}", file=sys.stderr)
    recordings.save(name, conversations)
    print(f"{name}: recorded {len(conversations)} of {len(server.flows)} flows", flush=True)
    return len(conversations) == len(server.flows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field.record", description=__doc__)
    add_server_arguments(parser)
    args = parser.parse_args()
    names = chosen_servers(parser, args)
    install(names)
    leave_the_network()
    with ThreadPoolExecutor(args.jobs) as pool:
        sys.exit(not all(list(pool.map(record_server, names))))


if __name__ == "__main__":
    main()
