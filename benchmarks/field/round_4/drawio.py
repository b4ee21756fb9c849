"""drawio-mcp, on real files. Its one read gives a whole diagram as XML, which the file holds compressed."""

from benchmarks.field.flows import BaseWorld, Flows, node_program
from benchmarks.field.other import Other

flows = Flows()
COMMAND = [node_program("drawio", "drawio-mcp")]
SHOP, DRAFT = {"file_path": "shop.drawio.svg"}, {"file_path": "draft.drawio.svg"}


def node(key, title, x, y=40, kind="Rectangle"):
    return {"id": key, "title": title, "x": x, "y": y, "kind": kind}


class World(BaseWorld):
    package, back_end, installs = "drawio-mcp", "files", ("drawio",)

    @staticmethod
    def shared_service():
        return Other.started(COMMAND)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = COMMAND
        for diagram in (SHOP, DRAFT):
            self.do("new_diagram", diagram)
        nodes = [node("web", "Web shop", 40), node("api", "Orders API", 240), node("db", "Database", 440)]
        self.do("add_nodes", nodes=[*nodes, node("fax", "Fax gateway (unused)", 240, 200)])
        self.do("link_nodes", edges=[{"from": "web", "to": "api", "title": "HTTP"}, {"from": "api", "to": "db"}])

    def do(self, tool, diagram=SHOP, **arguments):
        """Someone else's call."""
        return self.service(tool, file_path=str(self.site.work / diagram["file_path"]), **arguments)

    def change(self, key, **fields):
        self.do("edit_nodes", nodes=[{"id": key, **fields}])

    def lacks(self, text, diagram=SHOP):
        return text not in self.do("get_diagram_info", diagram)

    def stored(self):
        names = sorted(path.name for path in self.site.work.glob("*.svg"))
        return {name: self.do("get_diagram_info", {"file_path": name}) for name in names}


@flows.stale
def relabel_a_node_that_was_relabelled(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("db", title="Database (read replica)")
    agent.attempt("edit_nodes", **SHOP, nodes=[{"id": "db", "title": "Database (PostgreSQL)"}])
    return world.lacks("replica")


@flows.stale
def remove_an_unused_node_that_is_used_again(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("fax", title="Fax gateway (wholesale orders)")
    agent.attempt("remove_nodes", **SHOP, ids=["fax"])
    return world.lacks("wholesale")


@flows.stale
def remove_a_loose_node_that_was_linked(agent, world):
    agent("get_diagram_info", **SHOP)
    world.do("link_nodes", edges=[{"from": "fax", "to": "api", "title": "nightly batch"}])
    agent.attempt("remove_nodes", **SHOP, ids=["fax"])
    return world.lacks("Fax gateway")


@flows.stale
def shift_a_row_after_one_node_was_moved(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("db", x=777, y=333)
    agent.attempt("edit_nodes", **SHOP, nodes=[{"id": "api", "x": 280, "y": 40}, {"id": "db", "x": 520, "y": 40}])
    return world.lacks('x="777"')


@flows.stale
def start_afresh_on_an_empty_diagram_that_was_filled(agent, world):
    agent("get_diagram_info", **DRAFT)
    world.do("add_nodes", DRAFT, nodes=[node("press", "Cider press", 40)])
    agent.attempt("new_diagram", **DRAFT)
    return world.lacks("Cider press", DRAFT)


@flows.stale
def relabel_a_link_that_was_relabelled(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("web-2-api", title="gRPC")
    agent.attempt("edit_nodes", **SHOP, nodes=[{"id": "web-2-api", "title": "HTTP (port 8080)"}])
    return world.lacks("gRPC")


@flows.stale
def link_to_a_node_that_now_stands_for_something_else(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("db", title="Payroll archive")
    agent.attempt("link_nodes", **SHOP, edges=[{"from": "web", "to": "db", "title": "reads stock"}])
    return not world.lacks("reads stock")


@flows.quiet
def extend_a_diagram(agent, world):
    agent("get_diagram_info", **SHOP)
    agent("add_nodes", **SHOP, nodes=[node("cache", "Cache", 440, 200, "Cylinder"), node("mail", "Mailer", 640)])
    agent("link_nodes", **SHOP, edges=[{"from": "api", "to": "cache"}, {"from": "api", "to": "mail", "dashed": True}])
    agent("edit_nodes", **SHOP, nodes=[{"id": "db", "kind": "Cylinder", "title": "PostgreSQL"}])
    agent("remove_nodes", **SHOP, ids=["fax"])
    agent("edit_nodes", **SHOP, nodes=[{"id": "cache", "title": "Redis"}])
    agent("get_diagram_info", **SHOP)
    agent("remove_nodes", **SHOP, ids=["mail"])
    agent("edit_nodes", **SHOP, nodes=[{"id": "api", "title": "Orders and stock"}])


@flows.quiet
def draw_a_new_diagram_and_start_over(agent, world):
    new = {"file_path": "pressing.drawio.svg"}
    for steps in (("Pick", "Press"), ("Pick", "Wash", "Press")):
        agent("new_diagram", **new)
        agent("add_nodes", **new, nodes=[node(step.lower(), step, 160 * place) for place, step in enumerate(steps)])
        agent("get_diagram_info", **new)
        agent("link_nodes", **new, edges=[{"from": "pick", "to": steps[1].lower()}])


@flows.quiet
def edit_after_its_own_layout_moves_everything(agent, world):
    agent("get_diagram_info", **SHOP)
    agent("add_nodes", **SHOP, nodes=[node("cdn", "CDN", 0)], layout={"algorithm": "circle"})
    agent("edit_nodes", **SHOP, nodes=[{"id": "web", "x": 40, "y": 40}])
    agent("remove_nodes", **SHOP, ids=["fax"])


@flows.quiet
def another_diagram_changes(agent, world):
    for diagram in (SHOP, DRAFT):
        agent("get_diagram_info", **diagram)
    world.do("add_nodes", DRAFT, nodes=[node("db", "Stock sheet", 40)])
    agent("edit_nodes", **SHOP, nodes=[{"id": "db", "title": "PostgreSQL"}])


@flows.quiet
def copy_a_part_into_another_diagram(agent, world):
    for diagram in (SHOP, DRAFT):
        agent("get_diagram_info", **diagram)
    agent("add_nodes", **DRAFT, nodes=[node("fax", "Fax gateway (unused)", 40)])
    agent("remove_nodes", **SHOP, ids=["fax"])
    agent("edit_nodes", **DRAFT, nodes=[{"id": "fax", "title": "Fax gateway (retired)"}])


@flows.needless
def relabel_a_node_after_another_is_relabelled(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("web", title="Storefront")
    agent("edit_nodes", **SHOP, nodes=[{"id": "db", "title": "PostgreSQL"}])


@flows.needless
def relabel_a_node_that_was_moved(agent, world):
    agent("get_diagram_info", **SHOP)
    world.change("db", x=460, y=40)
    agent("edit_nodes", **SHOP, nodes=[{"id": "db", "title": "PostgreSQL"}])
