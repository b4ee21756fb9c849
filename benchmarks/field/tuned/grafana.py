"""Grafana's own server, on a fake of the dashboard and annotation APIs."""

import copy

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
UID = "k3Jd8sLq2"


def panel(number, title, query):
    return {"id": number, "type": "timeseries", "title": title, "targets": [{"refId": "A", "expr": query}]}


class Grafana(rest.Api):
    def __init__(self):
        super().__init__()
        self.boards, self.notes = {}, {}
        panels = [panel(1, "Sales", "sum(sales)"), panel(2, "Refunds", "sum(refunds)"), panel(3, "Old queue", "jobs")]
        self.save({"uid": UID, "title": "Tills", "refresh": "1m", "panels": panels}, "ines")
        self.save({"uid": "p7Wm1xZt5", "title": "Cellar", "panels": [panel(1, "Heat", "degrees")]}, "ines")
        for text in ("Deployed 4.1", "Test, ignore"):
            self.annotate({"dashboardUID": UID, "text": text})

    def save(self, board, by):
        uid = board.get("uid") or f"n{len(self.boards)}Qr4vB8c"
        old = self.boards.get(uid, {"dashboard": {"id": 50 + len(self.boards), "version": 0}})["dashboard"]
        keys = {"id": old["id"], "uid": uid, "version": old["version"] + 1}
        meta = {"slug": board["title"].lower(), "url": f"/d/{uid}", "version": keys["version"]}
        self.boards[uid] = {"dashboard": board | keys, "meta": {**meta, "updated": self.now(), "updatedBy": by}}
        return {**keys, **meta, "status": "success"}

    def edit(self, change, uid=UID):
        change(board := copy.deepcopy(self.boards[uid]["dashboard"]))
        self.save(board, "omar")

    def annotate(self, fields):
        number = 701 + len(self.notes)
        self.notes[number] = {"id": number, "time": 1777881600000 + number, "tags": [], **fields}
        return {"id": number, "message": "Annotation added"}

    def handle(self, method, path, query, body):
        match method, *path:
            case "GET", "api", "search":
                boards = [each["dashboard"] for each in self.boards.values()]
                return [{"type": "dash-db", **{key: each[key] for key in ("id", "uid", "title")}} for each in boards]
            case "GET", "api", "dashboards", "uid", uid:
                return self.boards[uid]
            case "POST", "api", "dashboards", "db":
                board, old = body["dashboard"], self.boards.get(body["dashboard"].get("uid"))
                if old and not body.get("overwrite") and board.get("version") != old["dashboard"]["version"]:
                    raise rest.ApiError(412, "The dashboard has been changed by someone else")
                return self.save(board, "agent")
            case "GET", "api", "annotations":
                return list(self.notes.values())
            case "POST", "api", "annotations":
                return self.annotate(body)
            case "PATCH", "api", "annotations", number:
                self.notes[int(number)].update({key: value for key, value in body.items() if value})
                return {"message": "Annotation patched"}
            case "DELETE", "api", "annotations", number:
                del self.notes[int(number)]
                return {"message": "Annotation deleted"}
        raise KeyError(path)


class World(BaseWorld):
    package, back_end, installs = "mcp-grafana", "fake Grafana", ("grafana",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Grafana(), [python_program("grafana", "mcp-grafana")]
        self.variables = {"GRAFANA_URL": rest.serve(self.api, self.cleanup), "GRAFANA_SERVICE_ACCOUNT_TOKEN": "unused"}

    def lacks(self, text):
        return text not in str([self.api.boards, self.api.notes])


def patch(call, op, path, **value):
    call("update_dashboard", uid=UID, operations=[{"op": op, "path": path, **value}])


@flows.stale
def get_then_save_the_whole_dashboard(agent, world):
    board = agent("get_dashboard_by_uid", uid=UID)["dashboard"]
    world.api.edit(lambda other: other["panels"].append(panel(4, "Vouchers", "sum(vouchers)")))
    agent.attempt("update_dashboard", dashboard=board | {"refresh": "5m"}, overwrite=True)
    return world.lacks("Vouchers")


@flows.stale
def summary_then_remove_a_panel_that_moved(agent, world):
    agent("get_dashboard_summary", uid=UID)
    world.api.edit(lambda other: other["panels"].insert(0, panel(4, "Vouchers", "sum(vouchers)")))
    patch(agent.attempt, "remove", "$.panels[2]")
    return world.lacks("Refunds")


@flows.stale
def read_the_queries_then_replace_one(agent, world):
    agent("get_dashboard_panel_queries", uid=UID)
    world.api.edit(lambda other: other["panels"][0]["targets"][0].update(expr="sum(sales) by (shop)"))
    patch(agent.attempt, "replace", "$.panels[0].targets[0].expr", value="sum(rate(sales[5m]))")
    return world.lacks("by (shop)")


@flows.stale
def list_annotations_then_rewrite_one(agent, world):
    agent("get_annotations", dashboardUid=UID)
    world.api.notes[701]["text"] = "Deployed 4.1, rolled back"
    agent.attempt("update_annotation", id=701, text="Deployed version 4.1")
    return world.lacks("rolled back")


@flows.stale
def list_annotations_then_delete_one(agent, world):
    agent("get_annotations", dashboardUid=UID)
    world.api.notes[702]["text"] = "Not a test: the outage began here"
    agent.attempt("delete_annotation", id=702)
    return world.lacks("outage")


@flows.quiet
def tidy_a_dashboard(agent, world):
    agent("search_dashboards", query="")
    agent("get_dashboard_summary", uid=UID)
    board = agent("get_dashboard_by_uid", uid=UID)["dashboard"]
    agent("update_dashboard", dashboard=board | {"refresh": "5m"}, overwrite=True)
    patch(agent, "remove", "$.panels[2]")
    patch(agent, "replace", "$.panels[0].title", value="Sales by hour")
    agent("get_annotations", dashboardUid=UID)
    agent("create_annotation", dashboardUid=UID, text="Tidied")
    agent("delete_annotation", id=702)


@flows.quiet
def another_dashboard_changes(agent, world):
    agent("search_dashboards", query="")
    agent("get_dashboard_by_uid", uid=UID)
    world.api.edit(lambda other: other.update(title="Cold room"), "p7Wm1xZt5")
    patch(agent, "replace", "$.refresh", value="5m")


@flows.quiet
def another_annotation_changes(agent, world):
    agent("get_annotations", dashboardUid=UID)
    world.api.notes[701]["text"] = "Deployed 4.1.1"
    agent("delete_annotation", id=702)


@flows.needless
def set_the_refresh_after_a_panel_is_renamed(agent, world):
    agent("get_dashboard_by_uid", uid=UID)
    world.api.edit(lambda other: other["panels"][1].update(title="Returns"))
    patch(agent, "replace", "$.refresh", value="5m")
