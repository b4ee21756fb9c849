"""joplin-mcp. Its replies are `NAME: value` lines, and a list shows the start of each note."""

import hashlib
import itertools
import re
from urllib.parse import urlsplit

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
PLAN_TEXT = "# Tasting\n\n## To buy\n- Cups\n- Ice\n\n## Guests\nAbout forty.\n"


def key_of(title):
    return hashlib.md5(title.encode()).hexdigest()


PLAN, SUPPLIERS, VAN, IDEAS = map(key_of, ("Tasting plan", "Suppliers", "Book the van", "Ideas"))


class Joplin(rest.Api):
    """Joplin's Data API."""

    def __init__(self):
        super().__init__()
        self.rows, self.tagged = {"notes": {}, "folders": {}, "tags": {}}, []
        self._times = itertools.count(1777881600000, 67000)
        for title in ("Shop", "Archive"):
            self.add("folders", title=title)
        self.add("notes", title="Tasting plan", body=PLAN_TEXT)
        self.add("notes", title="Suppliers", body="Bottles: Glassworks, 555-0140\n")
        self.add("notes", title="Book the van", body="For Saturday.", is_todo=1)
        self.add("notes", title="Ideas", body="")
        for title in ("urgent", "obsolete"):
            self.add("tags", title=title)
        self.tagged.append([key_of("obsolete"), IDEAS])

    def add(self, kind, **fields):
        moment = next(self._times)
        row = {"id": key_of(fields["title"]), "parent_id": "", "created_time": moment, "updated_time": moment}
        if kind == "notes":
            row |= {"parent_id": key_of("Shop"), "is_todo": 0, "todo_completed": 0, "todo_due": 0, "deleted_time": 0}
        return self.rows[kind].setdefault(row["id"], row | fields)

    def edit(self, key, kind="notes", **fields):
        self.rows[kind][key].update(fields, updated_time=next(self._times))
        return self.rows[kind][key]

    def handle(self, method, path, query, body):
        match method, path:
            case "POST", [kind]:
                return self.add(kind, **body)
            case "PUT", [kind, key]:
                return self.edit(key, kind, **body)
            case "POST", ["tags", tag, "notes"]:
                self.tagged.append([tag, body["id"]])
                return {"id": key_of(tag + body["id"])}
            case "DELETE", ["tags", tag, "notes", note]:
                self.tagged.remove([tag, note])
                return None
            case "GET", [kind, key]:
                return shown(self.rows[kind][key], query)
        rows = sorted(self._listed(path, query), key=lambda row: row.get(query.get("order_by"), 0))
        rows = rows[::-1] if query.get("order_dir") == "DESC" else rows
        return {"items": [shown(row, query) for row in rows], "has_more": False}

    def _listed(self, path, query):
        notes = list(self.rows["notes"].values())
        match path:
            case ["search"]:
                for term in re.findall(r'(?:\w+:)?(?:"[^"]*"|\S+)', query["query"]):
                    notes = [note for note in notes if self._matches(note, *term.replace('"', "").rpartition(":")[::2])]
                return notes
            case ["folders", key, "notes"]:
                return [note for note in notes if note["parent_id"] == key]
            case ["tags", key, "notes"]:
                return [note for note in notes if [key, note["id"]] in self.tagged]
            case ["notes", key, "tags"]:
                return [tag for tag in self.rows["tags"].values() if [tag["id"], key] in self.tagged]
        return self.rows[path[0]].values()

    def _matches(self, note, name, value):
        return {
            "": value.lower().strip("*") in f"{note['title']} {note['body']}".lower(),
            "tag": [key_of(value), note["id"]] in self.tagged,
            "notebook": note["parent_id"] == key_of(value),
            "type": bool(note["is_todo"]) == (value == "todo"),
            "iscompleted": bool(note["todo_completed"]) == (value == "1"),
        }[name]


def shown(row, query):
    return {name: row[name] for name in query.get("fields", "id,parent_id,title").split(",") if name in row}


class World(BaseWorld):
    package, back_end, installs = "joplin-mcp", "fake Joplin", ("joplin",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Joplin(), [python_program("joplin", "joplin-mcp-server")]
        self.notes, port = self.api.rows["notes"], urlsplit(rest.serve(self.api, self.cleanup)).port
        self.variables = {"JOPLIN_HOST": "127.0.0.1", "JOPLIN_PORT": str(port), "JOPLIN_TOKEN": "0" * 128}
        self.variables |= {"FASTMCP_CHECK_FOR_UPDATES": "off"}

    def lacks(self, text):
        return text not in str(self.notes)


@flows.stale
def read_then_rewrite_a_note(agent, world):
    agent("get_note", note_id=PLAN)
    world.api.edit(PLAN, body=PLAN_TEXT.replace("- Ice\n", "- Ice\n- A licence\n"))
    agent.attempt("update_note", note_id=PLAN, body=PLAN_TEXT.replace("- ", "- [ ] "))
    return world.lacks("licence")


@flows.stale
def find_then_rewrite_a_short_note(agent, world):
    agent("find_notes", query="Glassworks")
    world.api.edit(SUPPLIERS, body="Bottles: Glassworks, 555-0177\n")
    agent.attempt("update_note", note_id=SUPPLIERS, body="Bottles: Glassworks, 555-0140\nCrates: Crate World\n")
    return world.lacks("0177")


@flows.stale
def complete_a_todo_that_now_asks_for_more(agent, world):
    agent("find_notes", query="*", task=True, completed=False)
    world.api.edit(VAN, title="Book the van and a driver", body="For Saturday and Sunday.")
    agent.attempt("update_note", note_id=VAN, todo_completed=True)
    return bool(world.notes[VAN]["todo_completed"])


@flows.stale
def list_a_notebook_then_rename_a_renamed_note(agent, world):
    agent("find_notes_in_notebook", notebook_name="Shop")
    world.api.edit(PLAN, title="Tasting plan (postponed)")
    agent.attempt("update_note", note_id=PLAN, title="2026-05-09 Tasting plan")
    return world.lacks("postponed")


@flows.stale
def archive_a_note_that_is_no_longer_obsolete(agent, world):
    agent("list_notebooks")
    agent("find_notes_with_tag", tag_name="obsolete")
    world.api.tagged.clear()
    world.api.edit(IDEAS, body="Perry for the autumn.")
    agent.attempt("update_note", note_id=IDEAS, notebook_name="Archive")
    return world.notes[IDEAS]["parent_id"] == key_of("Archive")


@flows.stale
def replace_every_match_after_a_new_one_appears(agent, world):
    agent("find_in_note", note_id=PLAN, pattern="forty")
    world.api.edit(PLAN, body=PLAN_TEXT + "\n## Budget\nAt most forty pounds.\n")
    agent.attempt("edit_note", note_id=PLAN, old_string="forty", new_string="sixty", replace_all=True)
    return world.lacks("forty pounds")


@flows.stale
def fill_an_empty_note_that_was_filled(agent, world):
    agent("get_note", note_id=IDEAS)
    agent("get_note", note_id=PLAN, section="Guests")
    world.api.edit(IDEAS, body="Perry for the autumn.")
    agent.attempt("update_note", note_id=IDEAS, body="- A quiz at the tasting\n")
    return world.lacks("Perry")


@flows.quiet
def prepare_the_tasting(agent, world):
    agent("find_notes", query="tasting")
    agent("get_note", note_id=PLAN)
    agent("edit_note", note_id=PLAN, old_string="About forty.", new_string="About sixty.")
    agent("edit_note", note_id=PLAN, new_string="\n## Music\nOmar's band.\n", position="end")
    agent("create_note", title="Buy cups", notebook_name="Shop", body="Sixty, of paper.", is_todo=True)
    agent("get_tags_by_note", note_id=PLAN)
    agent("tag_note", note_id=[PLAN, key_of("Buy cups")], tag_name="urgent")
    agent("find_notes", query="*", task=True, completed=False)
    agent("update_note", note_id=VAN, todo_completed=True)
    agent("update_note", note_id=key_of("Buy cups"), body="Eighty, of paper.")
    agent("update_note", note_id=PLAN, title="Tasting on 9 May")
    agent("untag_note", note_id=PLAN, tag_name="urgent")


@flows.quiet
def sort_notes_into_notebooks(agent, world):
    agent("list_notebooks")
    agent("list_tags")
    agent("find_notes_in_notebook", notebook_name="Shop")
    agent("create_notebook", title="Events")
    for key in (PLAN, VAN):
        agent("update_note", note_id=key, notebook_name="Events")
    agent("create_tag", title="contacts")
    agent("tag_note", note_id=SUPPLIERS, tag_name="contacts")
    agent("find_notes_with_tag", tag_name="obsolete")
    agent("update_note", note_id=IDEAS, notebook_name="Archive")
    agent("untag_note", note_id=IDEAS, tag_name="obsolete")


@flows.quiet
def rewrite_a_note_three_times(agent, world):
    agent("get_note", note_id=PLAN, toc_only=True)
    agent("get_note", note_id=PLAN, force_full=True)
    for text in (PLAN_TEXT + "\n## Music\nNone.\n", "# Tasting\n\nCups, ice and forty guests.\n", PLAN_TEXT):
        agent("update_note", note_id=PLAN, body=text)


@flows.quiet
def another_listed_note_changes(agent, world):
    agent("find_notes_in_notebook", notebook_name="Shop")
    world.api.edit(SUPPLIERS, body="Bottles: Glassworks, 555-0177\n")
    agent("update_note", note_id=VAN, todo_completed=True)


@flows.quiet
def a_new_note_joins_the_search(agent, world):
    agent("find_notes", query="tasting")
    agent("get_note", note_id=PLAN)
    world.api.add("notes", title="Tasting flyers", body="Print a hundred.")
    agent("update_note", note_id=PLAN, body=PLAN_TEXT.replace("forty", "sixty"))


@flows.needless
def edit_one_section_after_another_changes(agent, world):
    agent("get_note", note_id=PLAN)
    world.api.edit(PLAN, body=PLAN_TEXT.replace("- Ice\n", "- Ice\n- Napkins\n"))
    agent("edit_note", note_id=PLAN, old_string="About forty.", new_string="About sixty.")


@flows.needless
def tag_a_note_after_its_text_changes(agent, world):
    agent("get_note", note_id=SUPPLIERS)
    world.api.edit(SUPPLIERS, body="Bottles: Glassworks, 555-0177\n")
    agent("tag_note", note_id=SUPPLIERS, tag_name="urgent")
