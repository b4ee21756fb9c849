"""A stdio server over a table in SQLite: `record_server.py DATABASE json|table|lines`, the form of its lists."""

import json
import sqlite3
import sys

database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("PRAGMA synchronous = OFF")


def rows(where="", *values):
    return [{"id": id, "title": title} for id, title in database.execute(f"SELECT id, title FROM item {where}", values)]


def list_items():
    if sys.argv[2] == "table":
        return "| id | title |\n|---|---|\n" + "".join(f"| {row['id']} | {row['title']} |\n" for row in rows())
    return "".join(f"- {row['title']} [{row['id']}]\n" for row in rows()) if sys.argv[2] == "lines" else rows()


def get_item(id):
    return rows("WHERE id = ?", id)[0]


def update_items(ids, title):
    database.executemany("UPDATE item SET title = ? WHERE id = ?", ((title, id) for id in ids))


def create_items(items):
    database.executemany("INSERT INTO item VALUES (:id, :title)", items)


def send_report(text):
    pass


def run_sql(sql):
    return [{"id": id, "title": title} for id, title in database.execute(sql)]


def definition(function):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    schema = {"type": "object", "properties": {name: {} for name in names}, "required": list(names)}
    return {"name": function.__name__, "inputSchema": schema}


TOOLS = {tool.__name__: tool for tool in (list_items, get_item, update_items, create_items, send_report, run_sql)}


def result(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "items", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": list(map(definition, TOOLS.values()))}
    value = TOOLS[params["name"]](**params["arguments"])
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value or "Done.")}]}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        response = {"jsonrpc": "2.0", "id": request["id"], "result": result(request["method"], request.get("params"))}
        print(json.dumps(response), flush=True)
