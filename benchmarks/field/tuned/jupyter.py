"""jupyter-mcp-server, on a real JupyterLab. A cell is named by its position, in the notebook that is in use."""

import contextlib
import itertools
import json

from benchmarks.field.backends.programs import fetch, free_port, running, scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, python_program
from benchmarks.field.other import Other

flows = Flows()
CELLS = ("rate = 20", "prices = [3, 6]", "print('scratch')", "total = sum(prices)")
SIGNED_IN = {"Authorization": "token bench"}
_notebooks = itertools.count()


class World(BaseWorld):
    package, back_end, installs = "jupyter-mcp-server", "JupyterLab", ("jupyter",)

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        port = free_port()
        url, options = f"http://127.0.0.1:{port}", ["--allow-root", "--no-browser", "--IdentityProvider.token=bench"]
        server = [python_program("jupyter", "jupyter-mcp-server")], {"JUPYTER_URL": url, "JUPYTER_TOKEN": "bench"}
        with scratch_folder() as folder:
            lab = ["/usr/bin/env", f"HOME={folder}", python_program("jupyter", "jupyter-lab"), f"--port={port}"]
            with running(folder, [*lab, *options], lambda: fetch("GET", f"{url}/api")), Other.started(*server) as other:
                yield folder, url, server, other

    def __init__(self, site, service):
        super().__init__(site, service)
        folder, url, (self.command, self.variables), self.other = service
        self.name = f"sales{next(_notebooks)}"
        common = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        cells = [{"id": f"5c1e07a{index}", "source": source, **common} for index, source in enumerate(CELLS)]
        notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
        (folder / f"{self.name}.ipynb").write_text(json.dumps(notebook))
        self.open(self.other)
        self.cleanup.callback(stop_the_kernels, url)

    def open(self, call):
        call("use_notebook", notebook_name=self.name, notebook_path=f"{self.name}.ipynb")

    def read(self, call, **options):
        return call("read_notebook", notebook_name=self.name, **options)

    def stored(self):
        return {"notebook": self.read(self.other, response_format="detailed").replace(self.name, "<name>")}

    def lacks(self, text):
        return text not in self.read(self.other, response_format="detailed")


def stop_the_kernels(url):
    for kernel in json.loads(fetch("GET", f"{url}/api/kernels", headers=SIGNED_IN)):
        fetch("DELETE", f"{url}/api/kernels/{kernel['id']}", headers=SIGNED_IN)


def overwrite_an_edited_cell(agent, world):
    world.other("overwrite_cell_source", cell_index=1, cell_source="prices = [3, 6, 950]")
    agent.attempt("overwrite_cell_source", cell_index=1, cell_source="prices = [4, 7]")
    return world.lacks("950")


@flows.stale
def read_a_cell_then_overwrite_it(agent, world):
    world.open(agent)
    agent("read_cell", cell_index=1)
    return overwrite_an_edited_cell(agent, world)


@flows.stale
def read_the_outline_then_overwrite(agent, world):
    world.open(agent)
    world.read(agent)
    return overwrite_an_edited_cell(agent, world)


@flows.stale
def read_everything_then_overwrite(agent, world):
    world.open(agent)
    world.read(agent, response_format="detailed")
    return overwrite_an_edited_cell(agent, world)


@flows.stale
def delete_after_the_cells_have_shifted(agent, world):
    world.open(agent)
    world.read(agent)
    world.other("insert_cell", cell_index=0, cell_type="markdown", cell_source="# Sales")
    agent.attempt("delete_cell", cell_indices=[2])
    return world.lacks("prices = ")


@flows.stale
def read_a_cell_then_run_it(agent, world):
    world.open(agent)
    agent("read_cell", cell_index=2)
    world.other("overwrite_cell_source", cell_index=2, cell_source="print('un' + 'reviewed')")
    agent.attempt("execute_cell", cell_index=2)
    return "unreviewed" in agent.transcript[-1][2].text


@flows.quiet
def work_through_a_notebook(agent, world):
    world.open(agent)
    world.read(agent)
    agent("read_cell", cell_index=1)
    agent("read_cell", cell_index=3)
    agent("execute_cell", cell_index=1)
    agent("overwrite_cell_source", cell_index=1, cell_source="prices = [4, 7]")
    agent("insert_cell", cell_index=0, cell_type="markdown", cell_source="# Sales")
    agent("delete_cell", cell_indices=[3])
    agent("edit_cell_source", cell_index=3, old_string="sum", new_string="max")
    agent("overwrite_cell_source", cell_index=1, cell_source="rate = 21")
    agent("execute_cell", cell_index=3)


@flows.quiet
def another_cell_changes(agent, world):
    world.open(agent)
    world.read(agent, response_format="detailed")
    world.other("overwrite_cell_source", cell_index=3, cell_source="total = max(prices)")
    agent("overwrite_cell_source", cell_index=1, cell_source="prices = [4, 7]")


@flows.needless
def overwrite_after_a_cell_was_added_at_the_end(agent, world):
    world.open(agent)
    world.read(agent)
    world.other("insert_cell", cell_index=-1, cell_type="markdown", cell_source="That is all.")
    agent("overwrite_cell_source", cell_index=1, cell_source="prices = [4, 7]")
