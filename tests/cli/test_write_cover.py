"""What the proxy, `lint` and `status` say of writes that nothing guards."""

import json

import pytest

from tests.support.mcp_wire import proxied
from tests.support.programs import stateguard


@pytest.mark.parametrize("assumes", [True, False])
def test_a_server_that_marks_no_read_is_said_to_be_unguarded_if_names_do_not_count(scripted_server, assumes):
    flags = [] if assumes else ["--no-assume-reads"]
    server = scripted_server.set_record("a", "old")
    for tool in ("read_record", "list_records", "search_records"):
        server.set_tool(tool, annotations={})
    with proxied(server.command, *flags) as agent:
        assert not agent.refusal("write_record", id="b", value="blind")
        agent.call("read_record", id="a")
        assert not agent.refusal("write_record", id="a", value="mine")
        server.set_record("a", "theirs")
        assert bool(agent.refusal("write_record", id="a", value="mine")) == assumes
        assert agent.log.count("writes are unguarded") == (not assumes)
    [status] = json.loads(stateguard("status", "--json").stdout)["servers"]
    lint = stateguard("lint", "--json", *flags, "--", *server.command)
    assert status["operations"] == json.loads(lint.stdout)["operations"] and lint.returncode == (not assumes)
    covers = {one["tool"]: one["cover"] for one in status["operations"]}
    assert covers["write_record"] == ("guarded" if assumes else "unguarded")
    counts = {"verified": 1, "blind": 1, "refused": 1} if assumes else {"verified": 0, "blind": 3, "refused": 0}
    assert status["writes"] == {**counts, "observed": 0}
    assert ("Warning:" in stateguard("status").stdout) == (not assumes)
