"""paperless-mcp, for a document archive. Its JSON names a document's tags, while a write gives their numbers."""

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
#: Each table counts from 1, so one number stands for several things.
INVOICE, LEASE, COPY = 1, 2, 3
INBOX, PAID, TAX, UNUSED = 1, 2, 3, 4
GLASSWORKS, LANDLORD = 1, 2
TEXT = "Glassworks Ltd\nInvoice 2O41\n600 bottles\nTotal 48O.00"


class Paperless(Tables):
    created_field, updated_field = "added", "modified"

    def __init__(self):
        document = {"correspondent": None, "document_type": None, "tags": [INBOX], "created": "2026-04-28", "owner": 1}
        document |= {"archive_serial_number": None, "notes": [], "custom_fields": [], "page_count": 1}
        named = {"match": "", "matching_algorithm": 1}
        super().__init__(documents=document, tags=named, correspondents=named, document_types=named, custom_fields={})
        for name in ("inbox", "paid", "tax", "misc"):
            self.add("tags", name=name)
        for name in ("Glassworks", "Hill Estates"):
            self.add("correspondents", name=name, match=name.lower())
        self.add("documents", title="scan_0041", content=TEXT)
        self.add("documents", title="Barn lease", content="Lease of the barn", correspondent=LANDLORD, tags=[TAX])
        self.add("documents", title="scan_0041 (1)", content=TEXT)

    def new_key(self, table, fields):
        return max(map(int, self.rows[table]), default=0) + 1

    def note(self, key, text):
        notes = self.row("documents", key)["notes"]
        new = {"id": len(notes) + 1, "note": text, "created": self.now(), "user": {"id": 1, "username": "omar"}}
        return self.edit("documents", key, notes=[*notes, new])["notes"]

    def _listed(self, table, query):
        if table == "documents":
            words, tag = query.get("query", query.get("search", "")).lower(), query.get("tags__id")
            found = [row for row in self.where(table) if words in f"{row['title']} {row['content']}".lower()]
            return [row for row in found if not tag or int(tag) in row["tags"]]
        uses = [row["tags"] if table == "tags" else [row.get(table[:-1])] for row in self.where("documents")]
        shown = [row | {"document_count": sum(row["id"] in keys for keys in uses)} for row in self.where(table)]
        return [{name: value for name, value in row.items() if name not in ("added", "modified")} for row in shown]

    def _bulk_edit(self, key, method, parameters):
        tags = [tag for tag in self.row("documents", key)["tags"] if tag != parameters.get("tag")]
        if method == "delete":
            self.remove("documents", key)
        elif method == "set_correspondent":
            self.edit("documents", key, correspondent=parameters["correspondent"])
        else:
            self.edit("documents", key, tags={"add_tag": [*tags, parameters["tag"]], "remove_tag": tags}[method])

    def handle(self, method, path, query, body):
        match method, path[1:]:
            case "GET", [table]:
                rows = self._listed(table, query)
                return {"count": len(rows), "next": None, "previous": None, "results": rows}
            case "POST", ["documents", "bulk_edit"]:
                for key in body["documents"]:
                    self._bulk_edit(key, body["method"], body.get("parameters", {}))
                return {"result": "OK"}
            case "GET", ["documents", key, "notes"]:
                return self.row("documents", key)["notes"]
            case "POST", ["documents", key, "notes"]:
                return self.note(key, body["note"])
        return super().handle(method, path[1:], query, body)


class World(BaseWorld):
    package, back_end, installs = "@baruchiro/paperless-mcp", "fake Paperless-ngx", ("paperless",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Paperless(), [node_program("paperless", "paperless-mcp")]
        self.variables = {"PAPERLESS_URL": rest.serve(self.api, self.cleanup), "PAPERLESS_API_KEY": "unused"}
        self.invoice = self.api.row("documents", INVOICE)


@flows.stale
def replace_the_tags_after_one_is_added(agent, world):
    agent("get_document", id=INVOICE)
    world.api.edit("documents", INVOICE, tags=[INBOX, PAID])
    agent.attempt("update_document", id=INVOICE, tags=[TAX])
    return PAID not in world.invoice["tags"]


@flows.stale
def correct_the_scanned_text(agent, world):
    agent("get_document_content", id=INVOICE)
    world.api.edit("documents", INVOICE, content=TEXT + "\nIn the margin: 12 arrived broken")
    agent.attempt("update_document", id=INVOICE, content=TEXT.replace("O", "0"))
    return world.api.lacks("broken")


@flows.stale
def title_a_scan_that_someone_titled(agent, world):
    agent("list_documents", tag=INBOX)
    world.api.edit("documents", INVOICE, title="Bottles, disputed")
    agent.attempt("update_document", id=INVOICE, title="Glassworks invoice 2041")
    return world.api.lacks("disputed")


@flows.stale
def delete_a_duplicate_that_gained_a_note(agent, world):
    agent("search_documents", query="Glassworks")
    world.api.note(COPY, "This is the signed one. Keep it.")
    agent.attempt("bulk_edit_documents", documents=[COPY], method="delete", confirm=True)
    return world.api.lacks("signed")


@flows.stale
def delete_a_duplicate_after_the_original_is_deleted(agent, world):
    agent("search_documents", query="Glassworks")
    world.api.remove("documents", INVOICE)
    agent.attempt("bulk_edit_documents", documents=[COPY], method="delete", confirm=True)
    return world.api.lacks("600 bottles")


@flows.stale
def delete_an_unused_tag_that_came_into_use(agent, world):
    agent("list_tags")
    world.api.edit("documents", LEASE, tags=[TAX, UNUSED])
    agent.attempt("delete_tag", id=UNUSED, confirm=True)
    return not world.api.has("tags", UNUSED)


@flows.stale
def set_a_correspondent_on_two_after_one_was_set(agent, world):
    agent("list_correspondents")
    agent("list_documents", tag=INBOX)
    world.api.edit("documents", COPY, correspondent=LANDLORD)
    arguments = {"documents": [INVOICE, COPY], "method": "set_correspondent", "correspondent": GLASSWORKS}
    agent.attempt("bulk_edit_documents", **arguments)
    return world.api.row("documents", COPY)["correspondent"] != LANDLORD


@flows.quiet
def empty_the_inbox(agent, world):
    agent("list_tags")
    agent("list_correspondents")
    agent("list_documents", tag=INBOX)
    for key in (INVOICE, COPY):
        agent("get_document_content", id=key)
    agent("bulk_edit_documents", documents=[COPY], method="delete", confirm=True)
    agent("update_document", id=INVOICE, title="Glassworks invoice 2041", correspondent=GLASSWORKS)
    agent("update_document", id=INVOICE, content=TEXT.replace("O", "0"))
    agent("create_document_note", id=INVOICE, note="Due on 28 May.")
    agent("bulk_edit_documents", documents=[INVOICE], method="remove_tag", tag=INBOX)
    agent("update_document", id=INVOICE, tags=[TAX], archive_serial_number=41)


@flows.quiet
def rework_the_tags(agent, world):
    agent("list_tags")
    agent("list_documents")
    tag = agent("create_tag", name="2026")["id"]
    agent("bulk_edit_documents", documents=[INVOICE, LEASE, COPY], method="add_tag", tag=tag)
    agent("update_tag", id=TAX, name="tax return")
    agent("update_tag", id=tag, name="year 2026")
    agent("delete_tag", id=UNUSED, confirm=True)
    agent("update_document", id=LEASE, title="Barn lease 2026")


@flows.quiet
def sort_documents_by_type(agent, world):
    agent("list_document_types")
    agent("get_document", id=LEASE)
    agent("list_document_notes", id=LEASE)
    kind = agent("create_document_type", name="Contract")["id"]
    agent("update_document", id=LEASE, document_type=kind)
    agent("update_document_type", id=kind, name="Contracts")
    agent("create_document_note", id=LEASE, note="Renew in March.")
    agent("update_document", id=LEASE, created="2026-03-01")


@flows.quiet
def a_new_scan_arrives(agent, world):
    agent("list_tags")
    agent("list_documents", tag=INBOX)
    world.api.add("documents", title="scan_0042", content="Water bill")
    agent("update_document", id=INVOICE, title="Glassworks invoice 2041", tags=[TAX])


@flows.quiet
def a_document_with_the_number_of_a_tag_changes(agent, world):
    agent("list_documents")
    agent("list_tags")
    world.api.edit("documents", LEASE, title="Barn lease, signed")
    agent("update_tag", id=PAID, name="settled")


@flows.needless
def retitle_after_a_serial_number_is_given(agent, world):
    agent("get_document", id=INVOICE)
    world.api.edit("documents", INVOICE, archive_serial_number=41)
    agent("update_document", id=INVOICE, title="Glassworks invoice 2041")


@flows.needless
def add_a_tag_after_the_title_changes(agent, world):
    agent("get_document", id=INVOICE)
    world.api.edit("documents", INVOICE, title="Glassworks invoice 2041")
    agent("bulk_edit_documents", documents=[INVOICE], method="add_tag", tag=TAX)
