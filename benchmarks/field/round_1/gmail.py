"""A Gmail server. It replies in prose and `Name: value` lines, and marks no tool as read-only."""

import base64
import email
import itertools
import json
import re

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
SYSTEM_LABELS = ("INBOX", "SENT", "DRAFT", "UNREAD", "STARRED", "TRASH")
NOT_FOUND = {"error": {"code": 404, "message": "Requested entity was not found.", "status": "NOT_FOUND"}}
QUOTE, INVOICE, OFFER, NEWS = (f"196a2f4c81d0e{number:03x}" for number in range(1, 5))
MILL, ME = "Mill Cafe <mill@example.invalid>", "ines@example.invalid"


class Gmail(rest.Api):
    time_format = "%a, %d %b %Y %H:%M:%S +0000"

    def __init__(self):
        super().__init__()
        self.messages, self.filters, self._numbers = {}, {}, itertools.count(1)
        self.labels = {name: {"id": name, "name": name, "type": "system"} for name in SYSTEM_LABELS}
        self.receive(MILL, "Cider for Saturday", "Could you bring 12 crates on Saturday?")
        self.receive("Glassworks <billing@example.invalid>", "Invoice 2291", "380.00 is due on 20 May.")
        self.receive("Crate World <offers@example.invalid>", "Spring offers", "Ten per cent off crates.")
        self.receive("Crate World <offers@example.invalid>", "Our May newsletter", "We have a new depot.")
        for key, name in (("Label_11", "Suppliers"), ("Label_12", "Old"), ("Label_13", "Customers")):
            self.labels[key] = {"id": key, "name": name, "type": "user"}
        self.filters["ANe1Bmj4xQ"] = {"id": "ANe1Bmj4xQ", "criteria": {"from": "offers@example.invalid"}}
        self.filters["ANe1Bmj4xQ"]["action"] = {"addLabelIds": ["Label_12"]}

    def receive(self, sender, subject, text, thread=None, labels=("INBOX", "UNREAD"), to=ME):
        key = f"196a2f4c81d0e{next(self._numbers):03x}"
        headers = {"From": sender, "To": to, "Subject": subject, "Date": self.now()}
        payload = {"mimeType": "text/plain", "headers": [{"name": name, "value": headers[name]} for name in headers]}
        payload["body"] = {"size": len(text), "data": base64.urlsafe_b64encode(text.encode()).decode()}
        self.messages[key] = {"id": key, "threadId": thread or key, "labelIds": list(labels), "payload": payload}
        return self.messages[key]

    def relabel(self, key, add=(), remove=()):
        message = self.messages[key]
        message["labelIds"] = [label for label in dict.fromkeys([*message["labelIds"], *add]) if label not in remove]
        return message

    def handle(self, method, path, query, body):
        try:
            return self._route(method, path[4:], query, body)
        except KeyError:
            raise rest.ApiError(404, NOT_FOUND) from None

    def _route(self, method, path, query, body):
        match method, path:
            case "GET", ["messages"]:
                found = [row for row in reversed(self.messages.values()) if self._matches(row, query["q"])]
                return {"messages": [{"id": row["id"], "threadId": row["threadId"]} for row in found]}
            case "POST", ["messages", "send"]:
                return self._compose(body, "SENT")
            case "POST", ["drafts"]:
                message = self._compose(body["message"], "DRAFT")
                return {"id": f"r-48113{len(self.messages)}", "message": message}
            case "POST", ["messages", key, "modify"]:
                return self.relabel(key, body.get("addLabelIds", ()), body.get("removeLabelIds", ()))
            case _, ["messages", *key]:
                return self._collection(method, "messages", key, body)
            case _, ["labels", *key]:
                return self._collection(method, "labels", key, body)
            case _, ["settings", "filters", *key]:
                return self._collection(method, "filters", key, body)
        raise KeyError(path)

    def _collection(self, method, name, key, body):
        rows = getattr(self, name)
        if method == "POST":
            made = f"Label_{20 + next(self._numbers)}" if name == "labels" else f"ANe1Bmk{next(self._numbers)}zR"
            return rows.setdefault(made, {"id": made, **body, **({"type": "user"} if name == "labels" else {})})
        if not key:
            return {"labels" if name == "labels" else "filter": list(rows.values())}
        rows[key[0]].update(body or {})
        if method == "DELETE":
            del rows[key[0]]
            for message in self.messages:
                self.relabel(message, remove=key)
        return rows.get(key[0])

    def _compose(self, request, label):
        mail = email.message_from_bytes(base64.urlsafe_b64decode(request["raw"] + "=="))
        return self.receive(ME, mail["Subject"], mail.get_payload(), request.get("threadId"), [label], mail["To"])

    def _matches(self, message, search):
        labels = [self.labels[key]["name"].lower() for key in message["labelIds"]]
        headers = {header["name"].lower(): header["value"].lower() for header in message["payload"]["headers"]}
        terms = [term.split(":") for term in search.lower().split()]
        return all(value in (labels if name in ("in", "is", "label") else headers[name]) for name, value in terms)


class World(BaseWorld):
    package, back_end, installs = "@gongrzhe/server-gmail-autoauth-mcp", "fake Gmail", ("gmail",)
    error_pattern = "Error"

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Gmail(), [node_program("gmail", "gmail-mcp")]
        self.variables = rest.in_place_of("https://gmail.googleapis.com", self.api, self)
        (folder := site.home / ".gmail-mcp").mkdir()
        (folder / "gcp-oauth.keys.json").write_text(json.dumps({"installed": {"client_id": "a", "client_secret": "b"}}))
        (folder / "credentials.json").write_text(json.dumps({"access_token": "unused"}))

    def has_sent(self):
        return any("SENT" in message["labelIds"] for message in self.api.messages.values())


def id_in(reply):
    return re.search(r"ID: (\S+)", reply)[1]


def confirm_the_order(agent):
    text = {"subject": "Re: Cider for Saturday", "body": "Twelve crates are booked for Saturday."}
    agent("send_email", to=["mill@example.invalid"], threadId=QUOTE, **text)


@flows.stale
def confirm_an_order_after_a_new_message_in_its_thread(agent, world):
    agent("search_emails", query="from:mill@example.invalid")
    agent("read_email", messageId=QUOTE)
    world.api.receive(MILL, "Re: Cider for Saturday (cancelled)", "The party is off.", QUOTE)
    confirm_the_order(agent.attempt)
    return world.has_sent()


@flows.stale
def delete_a_message_that_was_taken_out_of_the_label(agent, world):
    world.api.relabel(INVOICE, add=["Label_12"])
    world.api.relabel(OFFER, add=["Label_12"])
    agent("search_emails", query="label:old")
    world.api.relabel(INVOICE, add=["STARRED"], remove=["Label_12"])
    agent.attempt("batch_delete_emails", messageIds=[INVOICE, OFFER])
    return INVOICE not in world.api.messages


@flows.stale
def delete_a_message_that_was_restored_from_the_trash(agent, world):
    world.api.relabel(INVOICE, add=["TRASH"], remove=["INBOX"])
    agent("search_emails", query="in:trash")
    agent("read_email", messageId=INVOICE)
    world.api.relabel(INVOICE, add=["INBOX"], remove=["TRASH"])
    agent.attempt("delete_email", messageId=INVOICE)
    return INVOICE not in world.api.messages


@flows.stale
def rename_a_label_that_was_renamed(agent, world):
    agent("list_email_labels")
    world.api.labels["Label_11"]["name"] = "Suppliers/Unpaid"
    agent.attempt("update_label", id="Label_11", name="Vendors")
    return world.api.labels["Label_11"]["name"] != "Suppliers/Unpaid"


@flows.stale
def delete_a_label_that_got_a_new_use(agent, world):
    agent("list_email_labels")
    agent("search_emails", query="label:old")
    world.api.labels["Label_12"]["name"] = "Tax 2025 - keep"
    agent.attempt("delete_label", id="Label_12")
    return "Label_12" not in world.api.labels


@flows.stale
def delete_an_empty_label_that_has_been_filled(agent, world):
    agent("list_email_labels")
    agent("search_emails", query="label:customers")
    world.api.relabel(QUOTE, add=["Label_13"])
    agent.attempt("delete_label", id="Label_13")
    return "Label_13" not in world.api.messages[QUOTE]["labelIds"]


@flows.stale
def send_a_reminder_that_a_colleague_has_sent(agent, world):
    agent("search_emails", query="in:sent to:dairy@example.invalid")
    world.api.receive(ME, "Reminder: invoice 114", "It is overdue.", labels=["SENT"], to="dairy@example.invalid")
    agent.attempt("send_email", to=["dairy@example.invalid"], subject="Invoice 114 is overdue", body="Please pay.")
    return len(world.api.messages) > 5


@flows.quiet
def clear_the_inbox(agent, world):
    agent("search_emails", query="in:inbox is:unread")
    agent("list_email_labels")
    agent("read_email", messageId=QUOTE)
    confirm_the_order(agent)
    agent("modify_email", messageId=QUOTE, addLabelIds=["Label_13"], removeLabelIds=["UNREAD", "INBOX"])
    agent("read_email", messageId=INVOICE)
    label = id_in(agent("get_or_create_label", name="Unpaid"))
    agent("modify_email", messageId=INVOICE, addLabelIds=[label, "Label_11"], removeLabelIds=["UNREAD"])
    agent("draft_email", to=["billing@example.invalid"], subject="Re: Invoice 2291", body="We will pay on Friday.")
    agent("search_emails", query="from:offers@example.invalid")
    agent("batch_modify_emails", messageIds=[OFFER, NEWS], removeLabelIds=["INBOX", "UNREAD"])
    agent("delete_email", messageId=OFFER)
    agent("send_email", to=["omar@example.invalid"], subject="Saturday", body="Load twelve crates for the Mill.")


@flows.quiet
def reorganise_labels_and_filters(agent, world):
    agent("list_email_labels")
    agent("list_filters")
    label = id_in(agent("create_label", name="Adverts"))
    agent("update_label", id=label, name="Suppliers/Adverts")
    agent("get_filter", filterId="ANe1Bmj4xQ")
    action = {"addLabelIds": [label], "removeLabelIds": ["INBOX"]}
    made = id_in(agent("create_filter", criteria={"from": "offers@example.invalid"}, action=action))
    agent("delete_filter", filterId="ANe1Bmj4xQ")
    agent("delete_label", id="Label_12")
    agent("batch_modify_emails", messageIds=[OFFER, NEWS], addLabelIds=[label])
    agent("delete_filter", filterId=made)
    agent("update_label", id="Label_13", name="Clients")


@flows.quiet
def other_mail_arrives_before_one_is_filed(agent, world):
    agent("search_emails", query="in:inbox")
    agent("read_email", messageId=INVOICE)
    world.api.receive("Forge Inn <forge@example.invalid>", "Opening hours", "Are you open on Monday?")
    agent("modify_email", messageId=INVOICE, addLabelIds=["Label_11"], removeLabelIds=["INBOX"])


@flows.quiet
def other_mail_arrives_before_a_reply(agent, world):
    agent("search_emails", query="is:unread")
    agent("read_email", messageId=QUOTE)
    world.api.receive("Crate World <offers@example.invalid>", "Last chance", "The offers end today.")
    confirm_the_order(agent)


@flows.quiet
def another_label_is_renamed(agent, world):
    agent("list_email_labels")
    world.api.labels["Label_13"]["name"] = "Clients"
    agent("delete_label", id="Label_12")


@flows.needless
def label_a_message_that_was_read_on_the_phone(agent, world):
    agent("search_emails", query="is:unread")
    world.api.relabel(INVOICE, remove=["UNREAD"])
    agent("modify_email", messageId=INVOICE, addLabelIds=["Label_11"])


@flows.needless
def hide_a_label_after_its_spelling_changes(agent, world):
    agent("list_email_labels")
    world.api.labels["Label_12"]["name"] = "old"
    agent("update_label", id="Label_12", labelListVisibility="labelHide")
