"""Notion's own server. Its searches and queries are POST requests, which it does not mark as read-only."""

from benchmarks.field.backends import rest
from benchmarks.field.backends.notion import SOURCE, Notion
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()


def text(words):
    return [{"text": {"content": words}}]


def order(name):
    numbers = {"Units": {"number": 40}, "Price": {"number": 3}}
    return {"Name": {"title": text(name)}, "Status": {"status": {"name": "Not started"}}, **numbers}


def paragraph(words):
    return {"type": "paragraph", "paragraph": {"rich_text": text(words)}}


class World(BaseWorld):
    package, back_end, installs = "@notionhq/notion-mcp-server", "fake Notion", ("notion",)
    error_pattern = '{"status":'

    def __init__(self, site, service):
        super().__init__(site, service)
        self.notion = Notion()
        self.command = [node_program("notion", "notion-mcp-server")]
        self.variables = {"BASE_URL": rest.serve(self.notion, self.cleanup), "NOTION_TOKEN": "unused"}
        self.cider, self.honey = (self.notion.add_page(order(name), "ines")["id"] for name in ("Cider", "Honey"))
        lines = ("Order from the mill.", "Draft: ask about crates.")
        self.first, self.draft = (self.notion.add_block(self.cider, line, "ines")["id"] for line in lines)

    def set(self, page, **properties):
        self.notion.edit_page(page, "omar", properties)

    def lacks(self, words, page=None):
        return words not in self.notion.markdown(page or self.cider)


def set_the_units(agent, world, key):
    world.set(world.cider, Units={"number": 65})
    agent.attempt("API-patch-page", page_id=key, properties={"Units": {"number": 44}})
    return world.notion.objects[world.cider]["properties"]["Units"]["number"] != 65


def replace_the_text(agent, world):
    content = {"new_str": "Order from the mill, in crates."}
    agent.attempt("API-update-page-markdown", page_id=world.cider, type="replace_content", replace_content=content)
    return world.lacks("Friday")


@flows.stale
def retrieve_then_set_a_property(agent, world):
    agent("API-retrieve-a-page", page_id=world.cider)
    return set_the_units(agent, world, world.cider)


@flows.stale
def query_then_set_a_property(agent, world):
    agent("API-query-data-source", data_source_id=SOURCE)
    return set_the_units(agent, world, world.cider)


@flows.stale
def read_with_dashes_and_write_without(agent, world):
    agent("API-post-search", query="Cider")
    return set_the_units(agent, world, world.cider.replace("-", ""))


@flows.stale
def create_then_rename(agent, world):
    page = agent("API-post-page", parent={"data_source_id": SOURCE}, properties=order("Cheese"))["id"]
    world.set(page, Name={"title": text("Cheese (goat only)")})
    agent.attempt("API-patch-page", page_id=page, properties={"Name": {"title": text("Cheese for June")}})
    return "goat" not in str(world.notion.objects[page])


@flows.stale
def read_markdown_then_replace_it(agent, world):
    agent("API-retrieve-page-markdown", page_id=world.cider)
    world.notion.add_block(world.cider, "It must be here by Friday.", "omar")
    return replace_the_text(agent, world)


@flows.stale
def a_later_read_shows_only_the_properties(agent, world):
    agent("API-get-block-children", block_id=world.cider)
    world.notion.edit_block(world.first, "Order from the mill by Friday.", "omar")
    agent("API-retrieve-a-page", page_id=world.cider)
    return replace_the_text(agent, world)


@flows.stale
def list_blocks_then_delete_one(agent, world):
    agent("API-get-block-children", block_id=world.cider)
    world.notion.edit_block(world.draft, "Crates cost a deposit.", "omar")
    agent.attempt("API-delete-a-block", block_id=world.draft)
    return world.lacks("deposit")


@flows.stale
def see_an_empty_page_then_trash_it(agent, world):
    agent("API-retrieve-a-page", page_id=world.honey)
    agent("API-get-block-children", block_id=world.honey)
    world.notion.add_block(world.honey, "Ordered by phone; do not lose this.", "omar")
    agent.attempt("API-patch-page", page_id=world.honey, in_trash=True)
    return world.notion.objects[world.honey]["in_trash"]


@flows.quiet
def keep_a_table_of_orders(agent, world):
    agent("API-query-data-source", data_source_id=SOURCE)
    agent("API-retrieve-a-page", page_id=world.cider)
    for properties in ({"Units": {"number": 44}}, {"Price": {"number": 4}}, {"Status": {"status": {"name": "Done"}}}):
        agent("API-patch-page", page_id=world.cider, properties=properties)
    agent("API-create-a-comment", parent={"page_id": world.cider}, rich_text=text("Ordered."))
    page = agent("API-post-page", parent={"data_source_id": SOURCE}, properties=order("Cheese"))["id"]
    agent("API-patch-page", page_id=page, properties={"Units": {"number": 12}})
    agent("API-patch-page", page_id=world.honey, in_trash=True)


@flows.quiet
def edit_a_page_by_blocks_and_as_markdown(agent, world):
    page, update = {"page_id": world.cider}, {"content_updates": [{"old_str": "the mill", "new_str": "Mill Farm"}]}
    agent("API-retrieve-a-page", **page)
    agent("API-retrieve-page-markdown", **page)
    agent("API-get-block-children", block_id=world.cider)
    agent("API-patch-block-children", block_id=world.cider, children=[paragraph("Pay on delivery.")])
    agent("API-delete-a-block", block_id=world.draft)
    agent("API-update-page-markdown", **page, type="update_content", update_content=update)
    agent("API-update-page-markdown", **page, type="replace_content", replace_content={"new_str": "Ordered and paid."})
    agent("API-patch-page", **page, in_trash=True)


@flows.quiet
def another_queried_page_changes(agent, world):
    agent("API-query-data-source", data_source_id=SOURCE)
    world.set(world.honey, Units={"number": 65})
    agent("API-patch-page", page_id=world.cider, properties={"Units": {"number": 44}})


@flows.quiet
def another_block_changes(agent, world):
    agent("API-get-block-children", block_id=world.cider)
    world.notion.edit_block(world.first, "Order from the mill by Friday.", "omar")
    agent("API-delete-a-block", block_id=world.draft)


@flows.needless
def trash_a_page_whose_link_was_signed_anew(agent, world):
    agent("API-retrieve-a-page", page_id=world.honey)
    world.notion.hour += 1
    agent("API-patch-page", page_id=world.honey, in_trash=True)


@flows.needless
def rename_after_the_units_change(agent, world):
    agent("API-retrieve-a-page", page_id=world.cider)
    world.set(world.cider, Units={"number": 65})
    agent("API-patch-page", page_id=world.cider, properties={"Name": {"title": text("Dry cider")}})
