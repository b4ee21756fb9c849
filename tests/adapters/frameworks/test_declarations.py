"""Declarations that cannot be meant, and conditions."""

import re
from pathlib import Path

import pytest

from stateguard import Misuse, Refusal, StateChanged, Unverifiable, Value
from stateguard_adapters.decorators import conversation, depends, shows


@pytest.fixture(autouse=True)
def named():
    with conversation("chat"):
        yield


@pytest.mark.parametrize("decorator", [depends, shows])
@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("order_id", {"order_id": "A-1"}),
        ("order_id", {"order_id": 7}),
        ("orderIds[]", {"orderIds": ["A-1"]}),
        ("order.id", {"order": {"id": "A-1"}}),
        ("url", {"url": "https://example.com/a"}),
    ],
)
def test_an_id_taken_for_a_path_is_an_error_and_the_tool_does_not_run(decorator, target, arguments):
    @decorator(target)
    def cancel(order_id=None, orderIds=(), order=None, url=None):
        pytest.fail("it ran")

    with pytest.raises(Misuse, match=f"cancel: '{re.escape(target)}' would guard a file named .* Value"):
        cancel(**arguments)


@pytest.mark.parametrize(
    ("target", "name"), [("note_id", "there"), ("note_id", "new.md"), (lambda note_id: Path(note_id), "new")]
)
def test_an_id_that_is_a_files_name_is_still_guarded(target, name):
    Path("there").touch()

    @depends(target, "replace", content="text")
    def save(note_id, text):
        Path(note_id).write_text(text)

    save(name, "one")
    Path(name).write_text("by hand")
    with pytest.raises(StateChanged):
        save(name, "two")


def test_a_write_that_lands_somewhere_else_than_declared_is_reported():
    @depends("customer")
    def rename(customer):
        return "renamed"

    with pytest.warns(RuntimeWarning, match="rename succeeded, but .*acme, which its @depends names, does not exist"):
        rename("acme")


@pytest.fixture
def stock():
    return {"tea": 5}


@pytest.fixture
def sell(stock):
    def level(item):
        return Value(f"stock/{item}", lambda: stock.get(item))

    @depends(level, holds=lambda left, quantity: left >= quantity)
    def sell(item, quantity=2):
        stock[item] -= quantity

    shows(level)(lambda item: stock[item])("tea")
    return sell


def test_a_change_passes_while_the_condition_holds_for_this_call(stock, sell):
    stock["tea"] = 3
    with pytest.raises(StateChanged):
        sell("tea", 4)
    sell("tea")
    assert stock == {"tea": 1}


@pytest.mark.parametrize(("changed", "refusal"), [("sold out", Unverifiable), (None, StateChanged)])
def test_a_condition_that_cannot_be_evaluated_refuses(stock, sell, changed, refusal):
    stock["tea"] = changed
    with pytest.raises(Refusal) as caught:
        sell("tea")
    assert type(caught.value) is refusal and stock == {"tea": changed}


@pytest.mark.parametrize(
    ("holds", "message"),
    [
        ("stock > 0", "must be a function"),
        (lambda: True, "must be a function"),
        (lambda _, quantty: True, "'quantity'"),
    ],
)
def test_a_wrong_condition_is_an_error_at_decoration(holds, message):
    with pytest.raises(Misuse, match=message):
        depends("path", holds=holds)(lambda path, quantity: None)


def test_a_condition_on_a_file_is_an_error():
    with pytest.raises(Misuse, match="`holds` goes with a Value"):
        depends("path", holds=lambda _: True)(lambda path: None)("notes.md")
