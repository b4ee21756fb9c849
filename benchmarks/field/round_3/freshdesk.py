"""freshdesk-mcp. Its replies are the help desk's JSON, with a list split into one block for each row."""

from benchmarks.field.backends.hosted import serving
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
LATE, REFUND, BLANK, MAYA, TOM, RETURNS, NOTE = 41, 42, 43, 8001, 8002, 9001, 7001
OPEN, PENDING, RESOLVED, CLOSED = 2, 3, 4, 5
OMAR, PRIYA = 6001, 6002
POLICY = "<p>Return a crate within 14 days.</p><p>We pay the postage.</p>"


class Freshdesk(Tables):
    def __init__(self):
        ticket = {"status": OPEN, "priority": 1, "source": 1, "responder_id": None, "tags": [], "spam": False}
        ticket |= {"due_by": "2026-05-07T08:00:00Z", "is_escalated": False, "custom_fields": {"cf_order": None}}
        super().__init__(tickets=ticket, conversations={}, contacts={"active": True}, articles={"hits": 31})
        self.add("contacts", id=MAYA, name="Maya Holt", email="maya@example.com", description="Prefers mornings.")
        self.add("contacts", id=TOM, name="Tom Reyes", email="tom@example.com", description="")
        self.add("tickets", id=LATE, subject="Crate is late", requester_id=MAYA, tags=["delivery"])
        self.add("tickets", id=REFUND, subject="Refund for two bottles", requester_id=TOM, status=PENDING)
        self.add("tickets", id=BLANK, subject="(no subject)", requester_id=TOM)
        self.add("articles", id=RETURNS, title="Returns", description=POLICY, status=2)
        self.say(LATE, "Order 1180 has not come.", incoming=True)
        self.say(LATE, "The courier is looking for it.", private=True, id=NOTE)

    def say(self, ticket, text, incoming=False, private=False, **fields):
        author = self.edit("tickets", ticket)["requester_id"] if incoming else OMAR
        fields |= {"body": f"<div>{text}</div>", "body_text": text, "incoming": incoming, "private": private}
        self.edit("tickets", ticket)
        return self.add("conversations", ticket_id=int(ticket), user_id=author, **fields)

    def reword(self, key, text):
        return self.edit("conversations", key, body=f"<div>{text}</div>", body_text=text)

    def handle(self, method, path, query, body):
        match method, path[2:]:
            case "GET", ["tickets"]:
                return self.where("tickets")[::-1]
            case "GET", ["search", "tickets"]:
                name, value = query["query"].strip('"').split(":")
                found = self.where("tickets", **{name: int(value)})
                return {"results": found, "total": len(found)}
            case "GET", ["tickets", key, "conversations"]:
                return self.where("conversations", ticket_id=int(key))
            case "POST", ["tickets", key, kind]:
                return self.say(key, body["body"], private=kind == "notes")
            case "PUT", ["conversations", key]:
                return self.reword(key, body["body"])
        return super().handle(method, [part for part in path[2:] if part != "solutions"], query, body)


class World(BaseWorld):
    package, back_end, installs = "freshdesk-mcp", "fake Freshdesk", ("freshdesk",)
    error_pattern = r'\{\s*"(error"|success": false|message": "Not Found)'

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Freshdesk(), [python_program("freshdesk", "freshdesk-mcp")]
        domain = serving.over_https(self.api, self)
        self.variables |= {"FRESHDESK_DOMAIN": domain, "FRESHDESK_API_KEY": "unused"}


@flows.stale
def close_a_ticket_after_the_customer_writes_again(agent, world):
    agent("get_ticket", ticket_id=LATE)
    agent("get_ticket_conversation", ticket_id=LATE)
    world.api.say(LATE, "It came, but half of the bottles are broken.", incoming=True)
    agent.attempt("update_ticket", ticket_id=LATE, ticket_fields={"status": CLOSED})
    return world.api.row("tickets", LATE)["status"] == CLOSED


@flows.stale
def add_a_tag_after_someone_adds_another(agent, world):
    agent("get_ticket", ticket_id=LATE)
    world.api.edit("tickets", LATE, tags=["delivery", "wholesale"])
    agent.attempt("update_ticket", ticket_id=LATE, ticket_fields={"tags": ["delivery", "courier"]})
    return world.api.lacks("wholesale")


@flows.stale
def assign_a_ticket_that_someone_took(agent, world):
    agent("get_tickets")
    world.api.edit("tickets", LATE, responder_id=PRIYA)
    agent.attempt("update_ticket", ticket_id=LATE, ticket_fields={"responder_id": OMAR})
    return world.api.row("tickets", LATE)["responder_id"] != PRIYA


@flows.stale
def reply_after_a_colleague_has_answered(agent, world):
    agent("get_ticket_conversation", ticket_id=LATE)
    world.api.say(LATE, "The crate is lost, so we have refunded you in full.")
    agent.attempt("create_ticket_reply", ticket_id=LATE, body="We are sending a second crate today.")
    return not world.api.lacks("second crate")


@flows.stale
def close_a_pending_ticket_that_was_reopened(agent, world):
    agent("search_tickets", query=f'"status:{PENDING}"')
    world.api.edit("tickets", REFUND, status=OPEN, priority=4)
    agent.attempt("update_ticket", ticket_id=REFUND, ticket_fields={"status": CLOSED})
    return world.api.row("tickets", REFUND)["status"] == CLOSED


@flows.stale
def rewrite_an_article(agent, world):
    agent("view_solution_article", article_id=RETURNS)
    world.api.edit("articles", RETURNS, description=POLICY.replace("14", "30"))
    text = POLICY + "<p>Use the form on our site.</p>"
    agent.attempt("update_solution_article", article_id=RETURNS, article_fields={"description": text})
    return world.api.lacks("30 days")


@flows.stale
def rewrite_a_private_note(agent, world):
    agent("get_ticket_conversation", ticket_id=LATE)
    world.api.reword(NOTE, "The courier is looking for it. Claim number C-5521.")
    agent.attempt("update_ticket_conversation", conversation_id=NOTE, body="The courier is looking. Chased on Monday.")
    return world.api.lacks("C-5521")


@flows.quiet
def work_a_ticket_to_its_end(agent, world):
    agent("get_tickets")
    agent("get_ticket", ticket_id=LATE)
    agent("get_ticket_conversation", ticket_id=LATE)
    agent("get_contact", contact_id=MAYA)
    agent("update_ticket", ticket_id=LATE, ticket_fields={"responder_id": OMAR, "priority": 3})
    note = agent("create_ticket_note", ticket_id=LATE, body="Found at the depot.")
    agent("create_ticket_reply", ticket_id=LATE, body="Your crate comes tomorrow.")
    agent("update_ticket_conversation", conversation_id=note["id"], body="Found at the Leeds depot.")
    agent("update_contact", contact_id=MAYA, contact_fields={"description": "Prefers mornings. Had a late crate."})
    agent("update_ticket", ticket_id=LATE, ticket_fields={"status": RESOLVED, "tags": ["delivery", "courier"]})


@flows.quiet
def triage_the_open_queue(agent, world):
    for ticket in agent("search_tickets", query=f'"status:{OPEN}"')["results"]:
        agent("update_ticket", ticket_id=ticket["id"], ticket_fields={"responder_id": PRIYA})
        agent("create_ticket_reply", ticket_id=ticket["id"], body="Could you give us your order number?")
        agent("update_ticket", ticket_id=ticket["id"], ticket_fields={"status": PENDING})
    agent("get_tickets")
    agent("update_ticket", ticket_id=BLANK, ticket_fields={"status": CLOSED})


@flows.quiet
def revise_an_article_in_steps(agent, world):
    agent("view_solution_article", article_id=RETURNS)
    for fields in ({"status": 1}, {"description": POLICY * 2}, {"title": "Refunds", "description": POLICY}):
        agent("update_solution_article", article_id=RETURNS, article_fields=fields)
    agent("update_solution_article", article_id=RETURNS, article_fields={"status": 2})


@flows.quiet
def a_new_ticket_arrives(agent, world):
    agent("get_tickets")
    world.api.add("tickets", subject="Do you ship to Spain?", requester_id=MAYA)
    agent("update_ticket", ticket_id=REFUND, ticket_fields={"status": RESOLVED})


@flows.quiet
def another_contact_changes(agent, world):
    agent("list_contacts")
    world.api.edit("contacts", TOM, email="tom.reyes@example.com")
    agent("update_contact", contact_id=MAYA, contact_fields={"description": "Prefers evenings."})


@flows.needless
def edit_an_article_that_was_viewed_meanwhile(agent, world):
    agent("view_solution_article", article_id=RETURNS)
    world.api.row("articles", RETURNS)["hits"] += 3
    agent("update_solution_article", article_id=RETURNS, article_fields={"description": POLICY.replace("14", "21")})


@flows.needless
def raise_the_priority_after_a_tag_is_added(agent, world):
    agent("get_ticket", ticket_id=LATE)
    world.api.edit("tickets", LATE, tags=["delivery", "north"])
    agent("update_ticket", ticket_id=LATE, ticket_fields={"priority": 3})
