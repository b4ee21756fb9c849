"""mcp-server-odoo, for a CRM and its invoices. General tools take a model and a number, which models share."""

import json
import operator
from http.server import HTTPServer
from xmlrpc.server import SimpleXMLRPCRequestHandler, SimpleXMLRPCServer

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
LEAD, PARTNER, INVOICE = "crm.lead", "res.partner", "account.move"
PUB, DELI, SPARE = 1, 2, 3
NEW, PROPOSAL, WON = 1, 2, 3
#: For each field that points at another record, its model.
RELATIONS = {"partner_id": PARTNER, "stage_id": "crm.stage", "user_id": "res.users"}
TYPES = {bool: "boolean", int: "integer", float: "float", str: "char"}
OPERATORS = {"=": operator.eq, "!=": operator.ne, "in": lambda value, values: value in values}
OPERATORS["ilike"] = lambda value, part: part.lower() in value.lower()


class Odoo(Tables):
    """The ORM's methods, as Odoo 18 offers them through XML-RPC."""

    created_field, updated_field, time_format = "create_date", "write_date", "%Y-%m-%d %H:%M:%S"

    def __init__(self):
        lead = {"name": "", "active": True, "description": "", "expected_revenue": 0.0, "priority": "0"}
        lead |= {"partner_id": False, "stage_id": NEW, "user_id": False}
        partner = {"name": "", "email": "", "phone": "", "comment": "", "credit_limit": 1000.0}
        invoice = {"name": "", "state": "draft", "payment_state": "not_paid", "amount_total": 0.0, "partner_id": False}
        invoice |= {"invoice_date_due": "2026-05-31"}
        named = {"crm.stage": {"name": ""}, "res.users": {"name": ""}}
        super().__init__(**{LEAD: lead, PARTNER: partner, INVOICE: invoice}, **named)
        for name in ("New", "Proposition", "Won"):
            self.add("crm.stage", name=name)
        for name in ("Priya", "Omar"):
            self.add("res.users", name=name)
        self.add(PARTNER, name="The Plough", email="bar@plough.example", comment="Delivers on Fridays.")
        self.add(PARTNER, name="Corner Deli", email="hello@deli.example")
        self.add(PARTNER, name="The Plough (copy)", email="bar@plough.example")
        self.add(LEAD, name="Draught cider", partner_id=PUB, expected_revenue=4000.0, description="Wants two taps.")
        self.add(LEAD, name="Gift boxes", partner_id=DELI, expected_revenue=900.0, stage_id=PROPOSAL)
        self.add(INVOICE, name="INV/2026/0001", partner_id=PUB, amount_total=480.0)

    def new_key(self, table, fields):
        return max(map(int, self.rows[table]), default=0) + 1

    def execute_kw(self, _database, _user, _key, model, method, arguments, options=None):
        options, first = options or {}, arguments[0] if arguments else []
        match method:
            case "fields_get":
                return self._fields(model)
            case "search" | "search_count" | "search_read":
                keys = [row["id"] for row in self.where(model) if matches(row, first)]
                rows = [self._shown(model, key, options.get("fields")) for key in keys]
                return {"search": keys, "search_count": len(keys), "search_read": rows}[method]
            case "read":
                return [self._shown(model, key, options.get("fields")) for key in first if self.has(model, key)]
            case "create":
                return self.add(model, **first)["id"]
            case "write":
                return all(self.edit(model, key, **arguments[1]) for key in first)
            case "unlink":
                return not any(self.remove(model, key) for key in first)
        raise KeyError(method)

    def _fields(self, model):
        types = {name: TYPES[type(value)] for name, value in self._defaults[model].items()}
        types |= {"id": "integer", "display_name": "char", "create_date": "datetime", "write_date": "datetime"}
        fields = {name: {"type": kind, "string": name, "store": True} for name, kind in types.items()}
        for name in RELATIONS.keys() & fields:
            fields[name] |= {"type": "many2one", "relation": RELATIONS[name]}
        return fields

    def _shown(self, model, key, fields):
        row = self.row(model, key) | {"display_name": self.row(model, key)["name"]}
        for name in RELATIONS.keys() & row:
            row[name] = row[name] and [row[name], self.row(RELATIONS[name], row[name])["name"]]
        return {name: row.get(name, False) for name in ("id", *fields)} if fields else row


def matches(row, domain):
    terms = [term for term in domain if isinstance(term, list)]
    return all(OPERATORS[sign](row.get(name, False), value) for name, sign, value in terms)


class _Handler(SimpleXMLRPCRequestHandler):
    """XML-RPC on every path, and the routes with which Odoo's MCP module accepts a key and allows a model."""

    rpc_paths = ()

    def do_GET(self):
        operations = dict.fromkeys(("read", "write", "create", "unlink"), True)
        data = {"valid": True, "user_id": 2, "enabled": True, "operations": operations}
        data["models"] = [{"model": model, "name": model} for model in (LEAD, PARTNER, INVOICE)]
        content = json.dumps({"success": True, "data": data}).encode()
        self.send_response(200 if self.path.startswith("/mcp/") else 404)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


class _Server(SimpleXMLRPCServer, HTTPServer):
    """As an HTTP server, it knows its port."""


class World(BaseWorld):
    package, back_end, installs = "mcp-server-odoo", "fake Odoo", ("odoo",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Odoo(), [python_program("odoo", "mcp-server-odoo")]
        server = _Server(("127.0.0.1", 0), _Handler, logRequests=False, allow_none=True)
        server.register_function(self.api.execute_kw)
        server.register_function(lambda: {"server_version": "18.0"}, "version")
        server.register_function(lambda: ["shop"], "list")
        port = self.cleanup.enter_context(rest.in_background(server))
        self.variables = {"ODOO_URL": f"http://127.0.0.1:{port}", "ODOO_DB": "shop", "ODOO_API_KEY": "unused"}


@flows.stale
def add_to_the_notes_of_a_lead(agent, world):
    agent("get_record", model=LEAD, record_id=PUB, fields=["name", "description"])
    world.api.edit(LEAD, PUB, description="Wants two taps. Agreed 8% off.")
    agent.attempt("update_record", model=LEAD, record_id=PUB, values={"description": "Wants two taps. Visit in June."})
    return world.api.lacks("8% off")


@flows.stale
def move_on_a_lead_that_was_already_won(agent, world):
    agent("search_records", model=LEAD, domain=[["stage_id", "=", NEW]], fields=["name", "stage_id"])
    world.api.edit(LEAD, PUB, stage_id=WON)
    agent.attempt("update_record", model=LEAD, record_id=PUB, values={"stage_id": PROPOSAL})
    return world.api.row(LEAD, PUB)["stage_id"] != WON


@flows.stale
def assign_the_free_leads_after_one_is_taken(agent, world):
    agent("search_records", model=LEAD, fields=["name", "user_id"])
    world.api.edit(LEAD, DELI, user_id=1)
    agent.attempt("update_records", model=LEAD, record_ids=[PUB, DELI], values={"user_id": 2})
    return world.api.row(LEAD, DELI)["user_id"] != 1


@flows.stale
def delete_a_duplicate_that_became_a_second_branch(agent, world):
    agent("search_records", model=PARTNER, domain=[["name", "ilike", "plough"]])
    world.api.edit(PARTNER, SPARE, name="The Plough, Ludlow", email="ludlow@plough.example")
    agent.attempt("delete_record", model=PARTNER, record_id=SPARE)
    return not world.api.has(PARTNER, SPARE)


@flows.stale
def post_an_invoice_whose_amount_changed(agent, world):
    agent("get_record", model=INVOICE, record_id=1)
    world.api.edit(INVOICE, 1, amount_total=4800.0)
    agent.attempt("update_record", model=INVOICE, record_id=1, values={"state": "posted"})
    return world.api.row(INVOICE, 1)["state"] == "posted"


@flows.stale
def raise_a_credit_limit_that_was_withdrawn(agent, world):
    agent("get_record", model=PARTNER, record_id=DELI, fields=["name", "credit_limit"])
    world.api.edit(PARTNER, DELI, credit_limit=0.0)
    agent.attempt("update_record", model=PARTNER, record_id=DELI, values={"credit_limit": 1200.0})
    return world.api.row(PARTNER, DELI)["credit_limit"] > 0


@flows.stale
def invoice_a_lead_at_its_old_price(agent, world):
    agent("get_record", model=LEAD, record_id=DELI, fields=["name", "partner_id", "expected_revenue"])
    world.api.edit(LEAD, DELI, expected_revenue=650.0)
    agent.attempt("create_record", model=INVOICE, values={"name": "/", "partner_id": DELI, "amount_total": 900.0})
    return bool(world.api.where(INVOICE, amount_total=900.0))


@flows.quiet
def take_a_new_customer_to_an_invoice(agent, world):
    agent("search_records", model=PARTNER, domain=[["name", "ilike", "farm"]])
    agent("search_records", model=LEAD)
    partner = agent("create_record", model=PARTNER, values={"name": "Farm Shop"})["record"]["id"]
    lead = agent("create_record", model=LEAD, values={"name": "Perry", "partner_id": partner})["record"]["id"]
    agent("get_record", model=LEAD, record_id=lead)
    agent("update_record", model=PARTNER, record_id=partner, values={"name": "Hill Farm Shop", "phone": "555-0188"})
    for values in ({"expected_revenue": 700.0, "stage_id": PROPOSAL}, {"user_id": 2}, {"stage_id": WON}):
        agent("update_record", model=LEAD, record_id=lead, values=values)
    agent("create_record", model=INVOICE, values={"name": "/", "partner_id": partner, "amount_total": 700.0})


@flows.quiet
def merge_two_contacts(agent, world):
    agent("search_records", model=PARTNER, domain=[["name", "ilike", "plough"]])
    for key in (PUB, SPARE):
        agent("get_record", model=PARTNER, record_id=key)
    agent("search_records", model=LEAD, domain=[["partner_id", "=", SPARE]])
    agent("update_record", model=PARTNER, record_id=PUB, values={"comment": "Delivers on Fridays. Merged."})
    agent("delete_record", model=PARTNER, record_id=SPARE)
    agent("update_record", model=PARTNER, record_id=PUB, values={"name": "Plough Inn"})


@flows.quiet
def share_out_the_pipeline(agent, world):
    agent("search_records", model=LEAD, domain=[["user_id", "=", False]], fields=["name", "expected_revenue"])
    agent("update_records", model=LEAD, record_ids=[PUB, DELI], values={"user_id": 2})
    agent("search_records", model=LEAD)
    agent("update_record", model=LEAD, record_id=PUB, values={"priority": "3", "user_id": 1})
    agent("update_records", model=LEAD, record_ids=[PUB, DELI], values={"stage_id": PROPOSAL})


@flows.quiet
def a_record_of_another_model_with_the_same_number_changes(agent, world):
    agent("get_record", model=INVOICE, record_id=1)
    agent("get_record", model=LEAD, record_id=DELI)
    world.api.edit(INVOICE, 1, state="posted")
    agent("update_record", model="res.users", record_id=1, values={"name": "Priya Nair"})


@flows.quiet
def another_lead_is_won(agent, world):
    agent("search_records", model=LEAD, fields=["name", "stage_id", "expected_revenue"])
    world.api.edit(LEAD, DELI, stage_id=WON)
    agent("update_record", model=LEAD, record_id=PUB, values={"stage_id": PROPOSAL})


@flows.needless
def set_a_phone_number_after_the_email_changes(agent, world):
    agent("get_record", model=PARTNER, record_id=DELI)
    world.api.edit(PARTNER, DELI, email="orders@deli.example")
    agent("update_record", model=PARTNER, record_id=DELI, values={"phone": "555-0123"})


@flows.needless
def write_notes_on_a_lead_that_was_starred(agent, world):
    agent("get_record", model=LEAD, record_id=PUB, fields=["name", "description", "priority"])
    world.api.edit(LEAD, PUB, priority="2")
    agent("update_record", model=LEAD, record_id=PUB, values={"description": "Wants two taps. Visit in June."})
