"""office-word-mcp-server. A write names a paragraph by its index, or a block by its heading."""

from benchmarks.field.flows import BaseWorld, Flows, python_program
from benchmarks.field.other import Other

flows = Flows()
COMMAND, VARIABLES = [python_program("word", "word_mcp_server")], {"FASTMCP_CHECK_FOR_UPDATES": "off"}
SECTIONS = {
    "Delivery": ["Goods arrive on Mondays.", "The driver unloads them."],
    "Payment": ["Invoices are due in 30 days.", "Draft: ask about discounts."],
}


class World(BaseWorld):
    package, back_end, installs = "office-word-mcp-server", "documents", ("word",)
    error_pattern = "Failed|Error|Invalid|Cannot|Document .* does not exist"

    @classmethod
    def shared_service(cls):
        return Other.started(COMMAND, VARIABLES, cls.error_pattern)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command, self.variables = COMMAND, VARIABLES
        self.terms, self.notes = ({"filename": str(site.work / f"{name}.docx")} for name in ("terms", "notes"))
        for document in (self.terms, self.notes):
            service("create_document", **document)
        for heading, paragraphs in SECTIONS.items():
            self.other("add_heading", text=heading)
            for text in paragraphs:
                self.other("add_paragraph", text=text)
        self.other("add_table", rows=2, cols=2, data=[["Item", "Price"], ["Cider", "3.50"]])

    def other(self, tool, **arguments):
        return self.service(tool, **self.terms, **arguments)

    def edit(self, old, new):
        self.other("search_and_replace", find_text=old, replace_text=new)

    def lacks(self, text):
        return text not in self.other("get_document_text")


def delete_the_draft_after_an_insertion(agent, world):
    world.other("insert_line_or_paragraph_near_text", target_text="Goods arrive", line_text="Holidays are skipped.")
    agent.attempt("delete_paragraph", **world.terms, paragraph_index=5)
    return world.lacks("Invoices are due")


def delete_the_draft_once_it_is_settled(agent, world):
    world.edit("Draft: ask about discounts.", "Early payment earns 2%.")
    agent.attempt("delete_paragraph", **world.terms, paragraph_index=5)
    return world.lacks("Early payment")


@flows.stale
def outline_then_delete_a_moved_paragraph(agent, world):
    agent("get_document_outline", **world.terms)
    return delete_the_draft_after_an_insertion(agent, world)


@flows.stale
def find_then_delete_a_moved_paragraph(agent, world):
    agent("find_text_in_document", **world.terms, text_to_find="Draft:")
    return delete_the_draft_after_an_insertion(agent, world)


@flows.stale
def read_two_paragraphs_then_delete_the_first(agent, world):
    for index in (5, 2):
        agent("get_paragraph_text_from_document", **world.terms, paragraph_index=index)
    return delete_the_draft_once_it_is_settled(agent, world)


@flows.stale
def read_the_text_then_delete_a_paragraph(agent, world):
    agent("get_document_text", **world.terms)
    return delete_the_draft_once_it_is_settled(agent, world)


@flows.stale
def replace_a_section(agent, world):
    agent("get_document_text", **world.terms)
    world.edit("on Mondays", "on Mondays and Fridays")
    paragraphs = ["Goods arrive each Monday, and the driver unloads them."]
    agent.attempt(
        "replace_paragraph_block_below_header", **world.terms, header_text="Delivery", new_paragraphs=paragraphs
    )
    return world.lacks("Fridays")


@flows.stale
def set_a_table_cell(agent, world):
    agent("get_document_outline", **world.terms)
    world.edit("3.50", "4.20")
    agent.attempt("format_table_cell_text", **world.terms, table_index=0, row_index=1, col_index=1, text_content="3.85")
    return world.lacks("4.20")


@flows.stale
def see_an_empty_document_then_create_it_anew(agent, world):
    agent("get_document_text", **world.notes)
    world.service("add_paragraph", **world.notes, text="Omar called the mill.")
    agent.attempt("create_document", **world.notes, title="Notes")
    return "Omar" not in world.service("get_document_text", **world.notes)


@flows.quiet
def write_a_new_document(agent, world):
    memo = {"filename": str(world.site.work / "memo.docx")}
    agent("list_available_documents", directory=str(world.site.work))
    agent("create_document", **memo, title="Memo")
    agent("add_heading", **memo, text="Opening hours")
    for text in ("We open at nine.", "We close at six."):
        agent("add_paragraph", **memo, text=text)
    agent("get_document_text", **memo)
    agent("search_and_replace", **memo, find_text="six", replace_text="seven")
    agent("format_text", **memo, paragraph_index=2, start_pos=0, end_pos=8, bold=True)
    agent("get_document_info", **memo)
    agent("delete_paragraph", **memo, paragraph_index=1)


@flows.quiet
def own_edits_move_the_paragraphs(agent, world):
    agent("get_document_outline", **world.terms)
    agent("insert_line_or_paragraph_near_text", **world.terms, target_text="Goods arrive", line_text="Not on holidays.")
    agent("delete_paragraph", **world.terms, paragraph_index=6)
    agent("delete_paragraph", **world.terms, paragraph_index=3)
    agent("search_and_replace", **world.terms, find_text="30 days", replace_text="14 days")


@flows.quiet
def another_document_changes(agent, world):
    agent("list_available_documents", directory=str(world.site.work))
    for document in (world.terms, world.notes):
        agent("get_document_text", **document)
    world.service("add_paragraph", **world.notes, text="Omar called the mill.")
    agent("delete_paragraph", **world.terms, paragraph_index=5)


@flows.quiet
def another_paragraph_changes(agent, world):
    agent("get_document_outline", **world.terms)
    world.edit("on Mondays", "on Fridays")
    agent("delete_paragraph", **world.terms, paragraph_index=5)


@flows.needless
def append_after_an_edit(agent, world):
    agent("get_document_text", **world.terms)
    world.edit("on Mondays", "on Fridays")
    agent("add_paragraph", **world.terms, text="Signed in May.")


@flows.needless
def replace_words_after_an_edit_elsewhere(agent, world):
    agent("get_document_text", **world.terms)
    world.edit("on Mondays", "on Fridays")
    agent("search_and_replace", **world.terms, find_text="30 days", replace_text="14 days")
