"""A version is filled into a document without touching the rest of its text."""

import pytest

from tests.support.toy_server import Agent, ToyServer, named

RULE = '[[rule]]\ntool = "apply"\nprecondition = { "document.metadata.version" = "metadata.version" }'


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (
            '{"metadata": {"name": "web"}, "a": 1.10, "b": 1e400}',
            '{"metadata": {"version": "7", "name": "web"}, "a": 1.10, "b": 1e400}',
        ),
        (
            "metadata:\n  name: web\na: 1.10\n---\nmetadata:\n  name: api\n",
            'metadata:\n  "version": "7"\n  name: web\na: 1.10\n---\nmetadata:\n  "version": "9"\n  name: api\n',
        ),
        ("metadata:\n  name: web\n  version: 3\n", "metadata:\n  name: web\n  version: 3\n"),
        ("web, in plain words", "web, in plain words"),
    ],
)
def test_each_document_gets_the_version_of_its_own_thing(given, sent):
    server, versions = ToyServer(), {"web": "7", "api": "9"}
    server.read(named("get", lambda name: {"metadata": {"name": name, "version": versions[name]}}))
    server.write(named("apply", lambda document: document))
    agent = Agent(server, RULE)
    for name in versions:
        agent.call("get", name=name)
    assert agent.call("apply", document=given)[0]["text"] == sent
