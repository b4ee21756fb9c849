"""A write that gives only a position acts on the document that an earlier call opened."""

import pytest

from tests.support.toy_server import Agent, ToyServer, named

FORMS = {
    "table": lambda cells: "It has cells.\n\nIndex\tText\n" + "\n".join(f"{at}\t{one}" for at, one in cells),
    "headings": lambda cells: "\n\n".join(f"=====Cell {at} | code=====\n\n{one}" for at, one in cells),
}


@pytest.fixture(params=FORMS)
def agent(request):
    server = ToyServer()
    cells = server.cells = ["rate = 20", "prices = []", "print(rate)", "total = 0"]
    server.read(named("read_notebook", lambda name: FORMS[request.param](enumerate(cells))))
    server.read(named("read_cell", lambda cell_index: cells[cell_index]))
    server.read(named("list_kernels", lambda: "Index\tName\n0\tpython\n1\tjulia"))
    server.write(named("overwrite_cell_source", lambda cell_index, cell_source: None))
    server.write(named("delete_cell", lambda cell_indices: None))
    agent = Agent(server)
    agent.call("read_notebook", name="sales")
    agent.call("read_cell", cell_index=3)
    agent.call("list_kernels")
    return agent


@pytest.mark.parametrize("changed", range(4))
def test_only_a_change_at_that_position_refuses(agent, changed):
    agent.server.cells[changed] = "theirs = 1"
    assert bool(agent.refusal("overwrite_cell_source", cell_index=1, cell_source="mine = 1")) == (changed == 1)


@pytest.mark.parametrize(("inserted_at", "is_refused"), [(0, True), (4, False)])
def test_a_list_of_positions_is_refused_once_they_have_shifted(agent, inserted_at, is_refused):
    agent.server.cells.insert(inserted_at, "theirs = 1")
    assert bool(agent.refusal("delete_cell", cell_indices=[1, 2])) == is_refused
