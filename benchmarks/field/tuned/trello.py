"""mcp-server-trello, on a fake of one board. It marks no tool as read-only, and renames the fields that it writes."""

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
BOARD, TO_DO, DONE, TENT, FLYERS, CHECKLIST, ITEM, COMMENT, LABEL = (
    f"6634a1f07c2be95d10c8a4{number:02x}" for number in range(16, 25)
)


class Trello(rest.Api):
    time_format = "%Y-%m-%dT%H:%M:%S.000Z"

    def __init__(self):
        super().__init__()
        self.lists = {TO_DO: "To do", DONE: "Done"}
        self.cards, self.comments = {}, {COMMENT: "The farm has one to lend."}
        self.item = {"id": ITEM, "name": "Measure the lawn", "state": "incomplete", "idChecklist": CHECKLIST}
        self.label = {"id": LABEL, "idBoard": BOARD, "name": "Urgent", "color": "red"}
        self.add(TENT, name="Book the tent", desc="Room for forty.")
        self.add(FLYERS, name="Print flyers", desc="Two hundred.")

    def add(self, key, **fields):
        self.cards[key] = {"id": key, "closed": False, "due": None, "idBoard": BOARD, "idList": TO_DO, "idMembers": []}
        return self.edit(key, pos=16384 * len(self.cards), url=f"https://trello.com/c/{key[-8:]}", **fields)

    def edit(self, key, **fields):
        self.cards[key].update(fields, dateLastActivity=self.now())
        return self._card(key)

    def _card(self, key):
        card, is_tent = self.cards[key], key == TENT
        ticked = is_tent and self.item["state"] == "complete"
        badges = {"comments": len(self.comments) * is_tent, "checkItemsChecked": int(ticked), "due": card["due"]}
        return {**card, "badges": badges, "labels": [self.label] * is_tent}

    def _actions(self, key):
        about = {"card": {"id": key, "name": self.cards[key]["name"]}, "board": {"id": BOARD, "name": "Fair"}}
        comments = reversed(self.comments.items()) if key == TENT else ()
        return [{"id": id, "type": "commentCard", "data": {"text": text, **about}} for id, text in comments]

    def handle(self, method, path, query, body):
        match method, *path[1:]:
            case "GET", "boards", _, "lists":
                return [{"id": id, "name": name, "closed": False, "idBoard": BOARD} for id, name in self.lists.items()]
            case "GET", "boards", _, "labels":
                return [self.label]
            case "GET", "lists", key, "cards":
                cards = map(self._card, self.cards)
                return [card for card in cards if card["idList"] == key and not card["closed"]]
            case "GET", "cards", key:
                card, steps = self._card(key), {"id": CHECKLIST, "name": "Steps", "checkItems": [self.item]}
                card["list"] = {"id": card["idList"], "name": self.lists[card["idList"]]}
                return {**card, "checklists": [steps] * (key == TENT), "actions": self._actions(key)}
            case "GET", "cards", key, "actions":
                return self._actions(key)
            case "POST", "cards":
                return self.add(f"{BOARD[:-2]}b{len(self.cards)}", **body)
            case "PUT", "cards", key:
                return self.edit(key, **body)
            case "PUT", "cards", key, "checkItem", _:
                self.item.update(body)
                self.edit(key)
                return self.item
            case "POST", "cards", key, "actions", "comments":
                self.comments[f"{BOARD[:-2]}c{len(self.comments)}"] = query["text"]
                self.edit(key)
                return self._actions(key)[0]
            case "PUT", "actions", key:
                self.comments[key] = query["text"]
                return self._actions(TENT)[-1]
            case "PUT", "labels", _:
                self.label.update(body)
                return self.label
            case "PUT", "lists", key, "closed":
                return {"id": key, "name": self.lists.pop(key), "closed": True}
        raise KeyError(path)


class World(BaseWorld):
    package, back_end, installs = "@delorenj/mcp-server-trello", "fake Trello", ("trello",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Trello(), [node_program("trello", "mcp-server-trello")]
        self.variables = {"TRELLO_API_KEY": "unused", "TRELLO_TOKEN": "unused", "TRELLO_BOARD_ID": BOARD}
        self.variables |= rest.in_place_of("https://api.trello.com", self.api, self)


def rewrite_the_description(agent, world, key=TENT):
    world.api.edit(key, desc="Room for ninety, with a floor.")
    agent.attempt("update_card_details", cardId=key, description="Room for forty, in white.")
    return "ninety" not in world.api.cards[key]["desc"]


@flows.stale
def get_then_rewrite(agent, world):
    agent("get_card", cardId=TENT)
    return rewrite_the_description(agent, world)


@flows.stale
def list_then_rewrite(agent, world):
    agent("get_cards_by_list_id", listId=TO_DO)
    return rewrite_the_description(agent, world)


@flows.stale
def add_then_rewrite(agent, world):
    card = agent("add_card_to_list", listId=TO_DO, name="Book a second tent", description="Room for forty.")
    return rewrite_the_description(agent, world, card["id"])


@flows.stale
def list_then_set_the_due_date(agent, world):
    agent("get_cards_by_list_id", listId=TO_DO)
    world.api.edit(FLYERS, due="2026-06-01T12:00:00.000Z")
    agent.attempt("update_card_details", cardId=FLYERS, dueDate="2026-06-20T12:00:00.000Z")
    return "06-01" not in world.api.cards[FLYERS]["due"]


@flows.stale
def get_then_move_a_card_that_was_moved(agent, world):
    agent("get_card", cardId=FLYERS)
    world.api.lists[waiting := f"{BOARD[:-2]}d0"] = "Waiting"
    world.api.edit(FLYERS, idList=waiting)
    agent.attempt("move_card", cardId=FLYERS, listId=DONE)
    return world.api.cards[FLYERS]["idList"] != waiting


@flows.stale
def list_then_archive(agent, world):
    agent("get_cards_by_list_id", listId=TO_DO)
    world.api.edit(FLYERS, desc="Two hundred. Reprint them: the date is wrong.")
    agent.attempt("archive_card", cardId=FLYERS)
    return world.api.cards[FLYERS]["closed"]


@flows.stale
def see_no_cards_then_archive_the_list(agent, world):
    agent("get_lists")
    agent("get_cards_by_list_id", listId=DONE)
    world.api.edit(FLYERS, idList=DONE)
    agent.attempt("archive_list", listId=DONE)
    return DONE not in world.api.lists


@flows.stale
def get_then_rename_a_step(agent, world):
    agent("get_card", cardId=TENT)
    world.api.item["name"] = "Measure the car park"
    agent.attempt("update_checklist_item", cardId=TENT, checkItemId=ITEM, name="Measure the lawn twice")
    return "car park" not in world.api.item["name"]


@flows.stale
def read_comments_then_rewrite_one(agent, world):
    agent("get_card_comments", cardId=TENT)
    world.api.comments[COMMENT] = "The farm has sold its tent."
    agent.attempt("update_comment", commentId=COMMENT, text="The farm has one to lend, for free.")
    return "sold" not in world.api.comments[COMMENT]


@flows.quiet
def see_a_card_through(agent, world):
    agent("get_lists")
    agent("get_board_labels")
    agent("get_cards_by_list_id", listId=TO_DO)
    agent("get_cards_by_list_id", listId=DONE)
    agent("get_card", cardId=TENT)
    agent("update_card_details", cardId=TENT, description="Room for fifty.", dueDate="2026-06-20T12:00:00.000Z")
    agent("update_checklist_item", cardId=TENT, checkItemId=ITEM, state="complete")
    agent("add_comment", cardId=TENT, text="Booked.")
    agent("update_label", labelId=LABEL, name="This week")
    agent("move_card", cardId=TENT, listId=DONE)
    agent("archive_card", cardId=TENT)
    agent("archive_card", cardId=FLYERS)
    agent("archive_list", listId=DONE)


@flows.quiet
def another_listed_card_changes(agent, world):
    agent("get_cards_by_list_id", listId=TO_DO)
    world.api.edit(FLYERS, desc="Three hundred.")
    agent("move_card", cardId=TENT, listId=DONE)


@flows.quiet
def add_a_card_after_someone_else(agent, world):
    agent("get_cards_by_list_id", listId=TO_DO)
    world.api.add(f"{BOARD[:-2]}e0", name="Hire a band", desc="")
    agent("add_card_to_list", listId=TO_DO, name="Buy cups")


@flows.needless
def set_the_due_date_after_a_new_description(agent, world):
    agent("get_card", cardId=TENT)
    world.api.edit(TENT, desc="Room for forty, in white.")
    agent("update_card_details", cardId=TENT, dueDate="2026-06-20T12:00:00.000Z")


@flows.needless
def rename_after_a_comment(agent, world):
    agent("get_card", cardId=TENT)
    world.api.comments[f"{BOARD[:-2]}c9"] = "Thank you."
    world.api.edit(TENT)
    agent("update_card_details", cardId=TENT, name="Book the marquee")
