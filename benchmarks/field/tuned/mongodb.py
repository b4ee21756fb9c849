"""MongoDB's own server. A write names its documents by a filter."""

import contextlib
import itertools
import re

from benchmarks.field.agent import FlowError
from benchmarks.field.backends.programs import free_port, listens, running, scratch_folder
from benchmarks.field.flows import INSTALLED, BaseWorld, Flows, node_program
from benchmarks.field.other import Other

flows = Flows()
CONNECTION = {"connectionId": "preconfigured"}
INVOICES = [
    {
        "_id": {"$oid": f"66b0c0ffee0000000000a00{n}"},
        "invoice_id": n,
        "code": f"INV-{n}",
        "email": f"{name}@example.com",
    }
    | {"status": "draft", "amount": 400}
    for n, name in enumerate(["mill", "dairy", "forge"], 1)
]
FIRST = {"_id": INVOICES[0]["_id"]}
_databases = (f"books{number}" for number in itertools.count(1))


class World(BaseWorld):
    package, back_end, installs = "mongodb-mcp-server", "MongoDB", ("mongodb", "mongod")

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        """The database, and a second copy of the server through which someone else works on it."""
        port = free_port()
        mongod = [
            INSTALLED / "mongod/bin/mongod",
            "--dbpath=.",
            "--bind_ip=127.0.0.1",
            f"--port={port}",
            "--nounixsocket",
        ]
        variables = {"MDB_MCP_CONNECTION_STRING": f"mongodb://127.0.0.1:{port}", "MDB_MCP_TELEMETRY": "disabled"}
        with (
            scratch_folder() as folder,
            running(folder, mongod, listens(port)),
            Other.started([node_program("mongodb", "mongodb-mcp-server")], variables) as other,
        ):
            yield other

    def __init__(self, site, service):
        super().__init__(site, service)
        self.other, self.command, self.variables = service, service.command, service.variables
        self.database = {**CONNECTION, "database": next(_databases)}
        self.invoices = self.collection("invoices")
        self.other("insert-many", **self.invoices, documents=INVOICES)

    def collection(self, name):
        return {**self.database, "collection": name}

    def set(self, call, where, **values):
        call("update-many", **self.invoices, filter=where, update={"$set": values})

    def stored(self):
        names = re.findall(r'"name": ?"(\w+)"', self.other("list-collections", **self.database))
        return {name: self.other("find", **self.collection(name), limit=100) for name in names}

    def lacks(self, name, **query):
        return " 0 documents" in self.other("count", **self.collection(name), query=query)


def update_over_a_new_amount(agent, world, where):
    world.set(world.other, where, amount=650)
    world.set(agent.attempt, where, amount=360)
    return world.lacks("invoices", amount=650)


@flows.stale
def find_by_object_id_then_update(agent, world):
    agent("find", **world.invoices, filter=FIRST)
    return update_over_a_new_amount(agent, world, FIRST)


@flows.stale
def find_by_number_then_update(agent, world):
    agent("find", **world.invoices, filter={"invoice_id": 1})
    return update_over_a_new_amount(agent, world, {"invoice_id": 1})


@flows.stale
def find_by_email_then_update(agent, world):
    agent("find", **world.invoices, filter={"email": "mill@example.com"})
    return update_over_a_new_amount(agent, world, {"email": "mill@example.com"})


@flows.stale
def find_two_then_update_the_first(agent, world):
    for number in (1, 2):
        agent("find", **world.invoices, filter={"invoice_id": number})
    return update_over_a_new_amount(agent, world, {"invoice_id": 1})


@flows.stale
def find_drafts_then_delete_one(agent, world):
    agent("find", **world.invoices, filter={"status": "draft"})
    world.set(world.other, {"code": "INV-2"}, status="paid")
    agent.attempt("delete-many", **world.invoices, filter={"code": "INV-2"})
    return world.lacks("invoices", code="INV-2")


@flows.stale
def count_nothing_then_drop(agent, world):
    imports = world.collection("imports")
    world.other("create-collection", **imports)
    agent("count", **imports)
    world.other("insert-many", **imports, documents=INVOICES)
    agent.attempt("drop-collection", **imports)
    return world.lacks("imports")


@flows.quiet
def build_and_drop_a_collection(agent, world):
    chores, jobs = world.collection("chores"), world.collection("jobs")
    agent("list-databases", **CONNECTION)
    agent("create-collection", **chores)
    agent("list-collections", **world.database)
    agent("insert-many", **chores, documents=[{"code": code, "name": "sweep", "done": False} for code in "AB"])
    agent("collection-schema", **chores)
    agent("find", **chores)
    for values in ({"done": True}, {"name": "mop"}):
        agent("update-many", **chores, filter={"code": "A"}, update={"$set": values})
    agent("count", **chores)
    agent("insert-many", **chores, documents=[{"code": "C", "name": "dust"}])
    agent("create-index", **chores, name="codes", definition=[{"type": "classic", "keys": {"code": 1}}])
    agent("collection-indexes", **chores)
    agent("find", **chores, filter={"code": "B"})
    agent("delete-many", **chores, filter={"code": "B"})
    agent("drop-index", **chores, indexName="codes", type="classic")
    agent("rename-collection", **chores, newName="jobs")
    agent("find", **jobs)
    agent("drop-collection", **jobs)


@flows.quiet
def a_document_that_was_not_found_changes(agent, world):
    agent("find", **world.invoices, filter=FIRST)
    world.set(world.other, {"code": "INV-3"}, amount=15)
    world.set(agent, FIRST, status="sent")


@flows.quiet
def another_found_document_changes(agent, world):
    agent("find", **world.invoices)
    world.set(world.other, {"code": "INV-3"}, amount=15)
    world.set(agent, FIRST, status="sent")


@flows.quiet
def a_pipeline_that_writes_runs_once(agent, world):
    """The server marks `aggregate` as read-only, but with `$merge` each run adds a document."""
    total = [{"$group": {"_id": None, "sum": {"$sum": "$amount"}}}, {"$project": {"_id": 0}}, {"$merge": "totals"}]
    agent("aggregate", **world.invoices, pipeline=total)
    world.set(agent, {"code": "INV-1"}, status="counted")
    agent("delete-many", **world.invoices, filter={"code": "INV-2"})
    if " 1 documents" not in (count := world.other("count", **world.collection("totals"))):
        raise FlowError(f"the pipeline was repeated: {count}")
