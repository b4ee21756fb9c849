"""The reference knowledge-graph server, through the proxy, with no configuration."""

import os

import pytest

from tests.support.mcp_wire import connected, proxied
from tests.support.programs import reference_server


def entity(name, *observations):
    return {"name": name, "entityType": "person", "observations": list(observations)}


def notes(name, *contents):
    return {"observations": [{"entityName": name, "contents": list(contents)}]}


@pytest.fixture
def pair(tmp_path):
    """The agent, and someone else who uses the same graph."""
    command, env = reference_server("memory"), {**os.environ, "MEMORY_FILE_PATH": str(tmp_path / "graph.jsonl")}
    with proxied(command, env=env) as agent, connected(command, env=env) as other:
        other.call("create_entities", entities=[entity("Ada", "writes"), entity("Bo", "writes")])
        yield agent, other


@pytest.mark.parametrize(
    ("read", "arguments"),
    [("open_nodes", {"names": ["Ada", "Bo"]}), ("search_nodes", {"query": "writes"}), ("read_graph", {})],
)
def test_an_entity_that_changed_is_not_deleted_whichever_read_showed_it(pair, read, arguments):
    agent, other = pair
    agent.call(read, **arguments)
    other.call("add_observations", **notes("Ada", "moved to Oslo"))
    assert not agent.refusal("add_observations", **notes("Bo", "sings"))
    refusal = agent.refusal("delete_entities", entityNames=["Bo", "Ada"])
    assert "+moved to Oslo" in refusal and 'Call open_nodes with {"names": ["Bo", "Ada"]}' in refusal
    agent.call("open_nodes", names=["Bo", "Ada"])
    assert not agent.refusal("delete_entities", entityNames=["Bo", "Ada"])
    assert other.call("read_graph")["structuredContent"]["entities"] == []


@pytest.mark.parametrize("name", ["Ada", "Bo"])
@pytest.mark.parametrize(("read", "arguments"), [("open_nodes", {"names": ["Ada", "Bo"]}), ("read_graph", {})])
def test_an_entity_is_not_deleted_with_a_relation_that_the_agent_has_not_seen(pair, read, arguments, name):
    agent, other = pair
    agent.call(read, **arguments)
    other.call("create_relations", relations=[{"from": "Ada", "to": "Bo", "relationType": "mentors"}])
    assert "mentors" in agent.refusal("delete_entities", entityNames=[name])
    agent.call("open_nodes", names=[name])
    assert not agent.refusal("delete_entities", entityNames=[name])
    assert other.call("read_graph")["structuredContent"]["relations"] == []


@pytest.mark.parametrize(("read", "arguments"), [("open_nodes", {"names": ["Ada", "Bo"]}), ("read_graph", {})])
def test_the_agents_own_relations_do_not_keep_it_from_deleting_an_entity(pair, read, arguments):
    agent, _ = pair
    knows, likes = ({"from": "Ada", "to": "Bo", "relationType": kind} for kind in ("knows", "likes"))
    agent.call("create_relations", relations=[knows])
    agent.call(read, **arguments)
    agent.call("create_relations", relations=[likes])
    agent.call("delete_relations", relations=[knows])
    assert not agent.refusal("delete_entities", entityNames=["Bo"])
    assert not agent.refusal("delete_entities", entityNames=["Ada"])


def test_creating_what_someone_else_has_just_created_is_refused(pair):
    agent, other = pair
    agent.call("open_nodes", names=["Cy"])
    other.call("create_entities", entities=[entity("Cy", "theirs")])
    assert "observations: theirs" in agent.refusal("create_entities", entities=[entity("Cy", "mine")])


def test_a_relation_needs_its_ends_to_exist_and_no_more(pair):
    agent, other = pair
    agent.call("read_graph")
    other.call("add_observations", **notes("Bo", "sings"))
    assert not agent.refusal("create_relations", relations=[{"from": "Ada", "to": "Bo", "relationType": "knows"}])
    assert agent.refusal("delete_entities", entityNames=["Bo"])
    other.call("delete_entities", entityNames=["Bo"])
    relations = [{"from": "Ada", "to": "Bo", "relationType": "likes"}]
    assert "removed" in agent.refusal("create_relations", relations=relations)


def test_an_ordinary_working_run_raises_no_alarm(pair):
    agent, _ = pair
    for number in range(3):
        one, two = f"One{number}", f"Two{number}"
        relation = [{"from": one, "to": two, "relationType": "knows"}]
        for tool, arguments in [
            ("read_graph", {}),
            ("create_entities", {"entities": [entity(one), entity(two, "likes tea")]}),
            ("add_observations", notes(one, "is new", "is tall")),
            ("search_nodes", {"query": "tea"}),
            ("create_relations", {"relations": relation}),
            ("delete_observations", {"deletions": [{"entityName": two, "observations": ["likes tea"]}]}),
            ("add_observations", notes(two, "likes coffee")),
            ("open_nodes", {"names": [one, "Ada"]}),
            ("add_observations", notes("Ada", f"met {one}")),
            ("delete_relations", {"relations": relation}),
            ("delete_entities", {"entityNames": [two]}),
            ("create_entities", {"entities": [entity(two)]}),
        ]:
            result = agent.call(tool, **arguments)
            assert not result.get("isError"), result
