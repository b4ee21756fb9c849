"""airtable-mcp-server, on a fake of one base. As in Airtable, a record leaves out its empty fields."""

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
TABLE = {"baseId": "appQ4n8TzL2mXw7Rk", "tableId": "tblH6v1CsY9pDe3Jb"}
CIDER, HONEY = "recA1x7Km3Qw9Zt50", "recA1x7Km3Qw9Zt51"


class Airtable(rest.Api):
    def __init__(self):
        super().__init__()
        self.rows = {
            CIDER: {"Name": "Cider", "Units": 40, "Price": 3},
            HONEY: {"Name": "Honey", "Units": 9, "Price": 6},
        }

    def handle(self, method, path, query, body):
        match method, *path[1:]:
            case "GET", "meta", "bases", _, "tables":
                fields = [{"id": f"fld{name}", "name": name, "type": "singleLineText"} for name in ("Name", "Owner")]
                about = {"id": TABLE["tableId"], "name": "Stock", "primaryFieldId": "fldName"}
                return {"tables": [{**about, "fields": fields, "views": []}]}
            case "GET", _, _:
                formula = query.get("filterByFormula")
                return {
                    "records": [
                        self._shown(key) for key, row in self.rows.items() if not formula or row["Name"] in formula
                    ]
                }
            case "GET", _, _, key:
                return self._shown(key)
            case "POST", _, _:
                self.rows[key := f"{CIDER[:-1]}{len(self.rows)}"] = body["fields"]
                return self._shown(key)
            case "PATCH", _, _:
                for each in body["records"]:
                    self.rows[each["id"]].update(each["fields"])
                return {"records": [self._shown(each["id"]) for each in body["records"]]}
            case "DELETE", _, _:
                del self.rows[query["records[]"]]
                return {"records": [{"id": query["records[]"], "deleted": True}]}
        raise KeyError(path)

    def _shown(self, key):
        row = self.rows[key]
        return {
            "id": key,
            "createdTime": "2026-05-01T08:00:00.000Z",
            "fields": {**row, "Value": row["Units"] * row["Price"]},
        }


class World(BaseWorld):
    package, back_end, installs = "airtable-mcp-server", "fake Airtable", ("airtable",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Airtable(), [node_program("airtable", "airtable-mcp-server")]
        self.rows = self.api.rows
        self.variables = {"AIRTABLE_API_KEY": "unused", **rest.in_place_of("https://api.airtable.com", self.api, self)}


def update(call, *keys, **fields):
    call("update_records", **TABLE, records=[{"id": key, "fields": fields} for key in keys])


@flows.stale
def get_then_update(agent, world):
    agent("get_record", **TABLE, recordId=CIDER)
    world.rows[CIDER]["Units"] = 65
    update(agent.attempt, CIDER, Units=38)
    return world.rows[CIDER]["Units"] != 65


@flows.stale
def list_then_update_several(agent, world):
    agent("list_records", **TABLE)
    world.rows[HONEY]["Units"] = 65
    update(agent.attempt, CIDER, HONEY, Units=0)
    return world.rows[HONEY]["Units"] != 65


@flows.stale
def fill_a_field_that_was_empty(agent, world):
    agent("list_records", **TABLE)
    world.rows[CIDER]["Owner"] = "Omar"
    update(agent.attempt, CIDER, Owner="Ines")
    return world.rows[CIDER]["Owner"] != "Omar"


@flows.stale
def search_then_delete(agent, world):
    agent("search_records", **TABLE, searchTerm="Honey")
    world.rows[HONEY]["Units"] = 65
    agent.attempt("delete_records", **TABLE, recordIds=[HONEY])
    return HONEY not in world.rows


@flows.stale
def create_then_update(agent, world):
    agent("create_record", **TABLE, fields={"Name": "Cheese", "Units": 12, "Price": 8})
    key = list(world.rows)[-1]
    world.rows[key]["Price"] = 11
    update(agent.attempt, key, Price=9)
    return world.rows[key]["Price"] != 11


@flows.quiet
def keep_the_stock(agent, world):
    agent("list_tables", baseId=TABLE["baseId"])
    agent("list_records", **TABLE)
    update(agent, CIDER, Units=38)
    update(agent, CIDER, HONEY, Owner="Ines")
    agent("create_record", **TABLE, fields={"Name": "Cheese", "Units": 12, "Price": 8})
    update(agent, list(world.rows)[-1], Price=9)
    agent("delete_records", **TABLE, recordIds=[CIDER])


@flows.quiet
def another_listed_record_changes(agent, world):
    agent("list_records", **TABLE)
    world.rows[HONEY]["Units"] = 65
    update(agent, CIDER, Units=38)


@flows.quiet
def a_record_is_added(agent, world):
    agent("list_records", **TABLE)
    world.rows["recB8y2Ln4Rx0Au61"] = {"Name": "Bread", "Units": 30, "Price": 2}
    agent("delete_records", **TABLE, recordIds=[HONEY])


@flows.needless
def set_the_owner_after_a_sale(agent, world):
    agent("get_record", **TABLE, recordId=CIDER)
    world.rows[CIDER]["Units"] = 39
    update(agent, CIDER, Owner="Ines")
