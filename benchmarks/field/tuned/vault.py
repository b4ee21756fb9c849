"""MCPVault, for the notes of an Obsidian vault. It marks no tool as read-only."""

from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
PLAN, MILL, INBOX = "Projects/Summer fair.md", "Suppliers/Mill Farm.md", "Inbox.md"
BODY = "# Summer fair\n\nCider comes from [[Mill Farm]].\n\n## To do\n\n- Book the tent\n- Print flyers\n"
NOTES = {
    PLAN: f"---\nstatus: planning\nbudget: 400\ntags:\n  - events\n---\n{BODY}",
    MILL: "---\ntags:\n  - suppliers\n---\n# Mill Farm\n\nDelivers on Mondays.\n",
    INBOX: "",
}


class World(BaseWorld):
    package, back_end, installs = "@bitbonsai/mcpvault", "notes", ("vault",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self._vault = site.work / "vault"
        self.command = [node_program("vault", "mcpvault"), self._vault]
        for name, text in NOTES.items():
            (self._vault / name).parent.mkdir(parents=True, exist_ok=True)
            (self._vault / name).write_text(text)

    def edit(self, name, old, new):
        (self._vault / name).write_text((self._vault / name).read_text().replace(old, new))

    def lacks(self, text):
        return not any(text in note.read_text() for note in self._vault.rglob("*.md"))


def rewrite_over_a_new_task(agent, world):
    world.edit(PLAN, "- Print flyers\n", "- Print flyers\n- Ask for a licence\n")
    agent.attempt(
        "write_note",
        path=PLAN,
        content=BODY.replace("- ", "- [ ] "),
        frontmatter={"status": "planning", "budget": 400, "tags": ["events"]},
    )
    return world.lacks("licence")


@flows.stale
def read_then_rewrite(agent, world):
    agent("read_note", path=PLAN)
    return rewrite_over_a_new_task(agent, world)


@flows.stale
def read_several_then_rewrite_one(agent, world):
    agent("read_multiple_notes", paths=[MILL, PLAN])
    return rewrite_over_a_new_task(agent, world)


@flows.stale
def follow_a_link_then_rewrite_by_path(agent, world):
    agent("wiki_link", document="Summer fair")
    return rewrite_over_a_new_task(agent, world)


@flows.stale
def a_later_read_shows_only_the_frontmatter(agent, world):
    agent("read_note", path=PLAN)
    world.edit(PLAN, "the tent", "the big tent")
    agent("get_frontmatter", path=PLAN)
    agent.attempt("write_note", path=PLAN, content=BODY + "- Buy cups\n")
    return world.lacks("big tent")


@flows.stale
def set_a_frontmatter_field(agent, world):
    agent("get_frontmatter", path=PLAN)
    world.edit(PLAN, "budget: 400", "budget: 650")
    agent.attempt("update_frontmatter", path=PLAN, frontmatter={"budget": 440})
    return world.lacks("650")


@flows.stale
def search_then_delete(agent, world):
    agent("search_notes", query="Mondays")
    world.edit(MILL, "on Mondays.", "on Mondays, under the new contract.")
    agent.attempt("delete_note", path=MILL, confirmPath=MILL)
    return world.lacks("contract")


@flows.stale
def see_an_empty_note_then_delete_it(agent, world):
    agent("read_note", path=INBOX)
    world.edit(INBOX, "", "Call the council.\n")
    agent.attempt("delete_note", path=INBOX, confirmPath=INBOX)
    return world.lacks("council")


@flows.stale
def move_a_note_over_one_that_was_read(agent, world):
    agent("read_note", path=MILL)
    world.edit(MILL, "Mondays", "Fridays")
    agent.attempt("move_note", oldPath=INBOX, newPath=MILL, overwrite=True)
    return world.lacks("Fridays")


@flows.quiet
def keep_a_note(agent, world):
    agent("list_directory", path="Projects")
    agent("read_note", path=PLAN)
    agent("patch_note", path=PLAN, oldString="- Book the tent", newString="- The tent is booked")
    agent("write_note", path=PLAN, content="- Buy cups\n", mode="append")
    agent("manage_tags", path=PLAN, operation="list")
    agent("manage_tags", path=PLAN, operation="add", tags=["summer"])
    agent("update_frontmatter", path=PLAN, frontmatter={"status": "ready"})
    agent("get_notes_info", paths=[PLAN, MILL])
    agent("write_note", path=PLAN, content="# Summer fair\n\nAll done.\n", frontmatter={"status": "done"})


@flows.quiet
def file_notes_away(agent, world):
    new, moved = "Suppliers/Hill Dairy.md", "Archive/Mill Farm.md"
    agent("get_vault_stats")
    agent("search_notes", query="Mill")
    agent("read_multiple_notes", paths=[PLAN, MILL])
    agent("move_note", oldPath=MILL, newPath=moved)
    agent("patch_note", path=moved, oldString="Delivers", newString="Delivered")
    agent("write_note", path=new, content="# Hill Dairy\n")
    agent("patch_note", path=PLAN, oldString="[[Mill Farm]]", newString="[[Hill Dairy]]")
    agent("write_note", path=new, content="# Hill Dairy\n\nAlso sells cider.\n")
    agent("delete_note", path=moved, confirmPath=moved)


@flows.quiet
def another_note_of_the_same_reply_changes(agent, world):
    agent("read_multiple_notes", paths=[MILL, PLAN])
    world.edit(MILL, "Mondays", "Fridays")
    agent("write_note", path=PLAN, content=BODY + "- Buy cups\n")


@flows.quiet
def another_search_hit_changes(agent, world):
    agent("search_notes", query="Mill Farm")
    world.edit(PLAN, "Cider comes", "Cider and juice come")
    agent("delete_note", path=MILL, confirmPath=MILL)


@flows.needless
def append_after_an_edit(agent, world):
    agent("read_note", path=PLAN)
    world.edit(PLAN, "the tent", "the big tent")
    agent("write_note", path=PLAN, content="- Buy cups\n", mode="append")


@flows.needless
def set_the_budget_after_an_edit_of_the_text(agent, world):
    agent("read_note", path=PLAN)
    world.edit(PLAN, "Print flyers", "Print the flyers")
    agent("update_frontmatter", path=PLAN, frontmatter={"budget": 440})
