"""The listing of what guards each tool."""

import asyncio
import contextlib

import pytest

from stateguard import Misuse
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import depends
from stateguard_adapters.inventory import ainventory, inventory
from tests.support.frameworks.records import over_http
from tests.support.frameworks.tools import RULES, file_tools


def send_mail(to: str) -> str:
    """Send a mail."""


@depends("order_id")
def cancel_order(order_id: str) -> str:
    """Cancel an order."""


def get_customer(customer_id: str) -> dict:
    """Look a customer up."""


def update_customer(customer_id: str, name: str) -> str:
    """Rename a customer."""


def send_replacement(customer_id: str) -> str:
    """Send the goods again."""


def statuses(listing):
    return {tool.name: tool.status for tool in listing.tools}


@pytest.mark.parametrize("described_by", ["decorators", "rules"])
def test_each_tool_is_listed_and_a_missing_or_wrong_declaration_fails(new_chat, described_by):
    guard = ToolGuard(Rules.parse(RULES * (described_by == "rules")))
    listing = inventory(
        new_chat([*file_tools(described_by == "decorators")[:2], send_mail, cancel_order], guard=guard).agent
    )
    assert statuses(listing) == {
        "read_file": "read",
        "write_file": "guarded",
        "send_mail": "unguarded",
        "cancel_order": "unguarded",
    }
    with pytest.raises(
        AssertionError, match=r"2 of 4 tools:\nsend_mail .* no tool may be repeated\ncancel_order .*'order_id'"
    ):
        listing.assert_guarded()
    listing.assert_guarded(allow=["send_*", "cancel_order"])


def test_an_agent_without_the_integration_fails(new_chat):
    with pytest.raises(AssertionError, match="no stateguard integration"):
        inventory(new_chat(file_tools(), guarded=False).agent).assert_guarded()


def test_inferred_records_are_listed_with_the_read_that_guards_them(new_chat):
    listing = inventory(new_chat([get_customer, update_customer, send_replacement]).agent)
    assert statuses(listing) == {"get_customer": "read", "update_customer": "guarded", "send_replacement": "guarded"}
    assert "get_customer(customer_id)" in listing.tools[1].detail


@pytest.mark.parametrize("mcp", [True, False])
def test_the_tools_of_an_mcp_server_are_listed(new_chat, workspace, mcp):
    async def listed(agent):
        servers = getattr(agent, "mcp_servers", None)
        async with servers[0] if isinstance(servers, list) else contextlib.nullcontext():
            return await ainventory(agent)

    with over_http(workspace) as server:
        listing = asyncio.run(listed(new_chat([], server=server, mcp=mcp).agent))
    assert sorted({tool.status for tool in listing.tools}) == (["guarded", "read"] if mcp else ["unguarded"])


def test_a_dependency_that_no_read_can_stand_behind_is_a_gap():
    assert "no tool has @shows" in str(inventory(file_tools()[1:2]))
    inventory(file_tools()).assert_guarded()


def test_a_rule_for_an_argument_that_the_tool_lacks_is_a_gap(new_chat):
    guard = ToolGuard(
        Rules.parse(RULES.replace('file = "path", effect = "replace"', 'file = "pth", effect = "replace"'))
    )
    with pytest.raises(AssertionError, match=r"write_file .*'pth'.*'path'"):
        inventory(new_chat(file_tools(False), guard=guard).agent).assert_guarded()


def test_an_assertion_that_could_not_fail_is_an_error():
    with pytest.raises(AssertionError, match="no tools"):
        inventory([]).assert_guarded()
    with pytest.raises(Misuse, match=r"'sendmail', which is no tool.*'send_mail'"):
        inventory([send_mail]).assert_guarded(allow=["sendmail"])
    with pytest.raises(Misuse, match="not str"):
        inventory("agent")
