"""Serena, a code editor that addresses symbols. Its Python language server here is Jedi, which needs no download."""

import os

from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
TILL, SHOP, MEMORY = "till.py", "shop.py", ".serena/memories/conventions.md"
FILES = {
    TILL: """\
TAX = 0.2


def total(prices):
    return round(sum(prices) * (1 + TAX), 2)


class Drawer:
    def open(self):
        return "open"

    def close(self):
        return "closed"
""",
    SHOP: "from till import total\n\n\ndef checkout(basket):\n    return total(basket)\n",
    MEMORY: "# Conventions\n\nPrices are floats.\n",
    ".serena/project.yml": "project_name: till\nlanguages: [python_jedi]\n",
}
NEW_TOTAL = "def total(prices):\n    return sum(prices) * (1 + TAX)"


class World(BaseWorld):
    package, back_end, installs = "serena-agent", "source files", ("serena",)
    error_pattern = "Error"
    scratch_files = (r"\.serena/cache/",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self._project, program = site.work / "project", python_program("serena", "serena")
        self.command = [program, "start-mcp-server", "--project", self._project, "--enable-web-dashboard", "false"]
        self.variables = {"PATH": f"{program.parent}:{os.environ['PATH']}", "SERENA_USAGE_REPORTING": "false"}
        for name, text in FILES.items():
            (self._project / name).parent.mkdir(parents=True, exist_ok=True)
            (self._project / name).write_text(text)

    def edit(self, name, old, new):
        (self._project / name).write_text((self._project / name).read_text().replace(old, new))

    def lacks(self, name, text):
        return not (self._project / name).exists() or text not in (self._project / name).read_text()


def replace_total_after_a_fix(agent, world):
    world.edit(TILL, "sum(prices)", "sum(prices, start=0.0)")
    agent.attempt("replace_symbol_body", name_path="total", relative_path=TILL, body=NEW_TOTAL)
    return world.lacks(TILL, "start=0.0")


@flows.stale
def find_a_symbol_then_replace_it(agent, world):
    agent("find_symbol", name_path_pattern="total", relative_path=TILL, include_body=True)
    return replace_total_after_a_fix(agent, world)


@flows.stale
def find_it_anywhere_then_replace_it(agent, world):
    agent("find_symbol", name_path_pattern="total", include_body=True)
    return replace_total_after_a_fix(agent, world)


@flows.stale
def read_the_file_then_replace_a_symbol(agent, world):
    agent("read_file", relative_path=TILL)
    return replace_total_after_a_fix(agent, world)


@flows.stale
def search_then_replace_a_symbol(agent, world):
    agent("search_for_pattern", substring_pattern="def total", context_lines_after=2)
    return replace_total_after_a_fix(agent, world)


@flows.stale
def read_a_class_then_replace_a_method(agent, world):
    agent("find_symbol", name_path_pattern="Drawer", relative_path=TILL, include_body=True)
    world.edit(TILL, '"open"', '"unlocked"')
    body = "def open(self):\n        return True"
    agent.attempt("replace_symbol_body", name_path="Drawer/open", relative_path=TILL, body=body)
    return world.lacks(TILL, "unlocked")


@flows.stale
def a_later_overview_hides_nothing(agent, world):
    agent("read_file", relative_path=TILL)
    world.edit(TILL, "TAX = 0.2", "TAX = 0.175")
    agent("get_symbols_overview", relative_path=TILL)
    agent.attempt("create_text_file", relative_path=TILL, content=FILES[TILL] + "\n\nVERSION = 2\n")
    return world.lacks(TILL, "0.175")


@flows.stale
def a_pattern_replaces_what_it_does_not_spell_out(agent, world):
    agent("read_file", relative_path=TILL)
    world.edit(TILL, "sum(prices)", "sum(prices, start=0.0)")
    agent.attempt("replace_content", relative_path=TILL, needle=r"def total.*?, 2\)", repl=NEW_TOTAL, mode="regex")
    return world.lacks(TILL, "start=0.0")


@flows.stale
def read_a_memory_then_rewrite_it(agent, world):
    agent("read_memory", memory_name="conventions")
    world.edit(MEMORY, "floats", "whole cents")
    agent.attempt("write_memory", memory_name="conventions", content=FILES[MEMORY] + "Tests are in tests/.\n")
    return world.lacks(MEMORY, "cents")


@flows.quiet
def work_on_a_module(agent, world):
    agent("get_symbols_overview", relative_path=TILL, depth=1)
    agent("read_file", relative_path=TILL)
    agent("find_symbol", name_path_pattern="total", include_body=True)
    agent("replace_symbol_body", name_path="total", relative_path=TILL, body=NEW_TOTAL)
    agent("insert_before_symbol", name_path="total", relative_path=TILL, body="def net(price):\n    return price\n")
    agent("replace_content", relative_path=TILL, needle="TAX = 0.2", repl="TAX = 0.25", mode="literal")
    agent("replace_symbol_body", name_path="total", relative_path=TILL, body=NEW_TOTAL + " + 1")
    agent("create_text_file", relative_path=TILL, content=NEW_TOTAL + "\n")


@flows.quiet
def a_rename_reaches_another_file(agent, world):
    for name in (TILL, SHOP):
        agent("read_file", relative_path=name)
    agent("find_referencing_symbols", name_path="total", relative_path=TILL)
    agent("rename_symbol", name_path="total", relative_path=TILL, new_name="gross")
    body = "def checkout(basket):\n    return gross(basket or [])"
    agent("replace_symbol_body", name_path="checkout", relative_path=SHOP, body=body)


@flows.quiet
def a_replacement_in_all_files(agent, world):
    agent("read_file", relative_path=SHOP)
    agent("replace_in_files", needle="basket", repl="cart", mode="literal")
    agent("create_text_file", relative_path=SHOP, content="def checkout(cart):\n    return 0\n")


@flows.quiet
def keep_memories(agent, world):
    agent("list_memories")
    agent("read_memory", memory_name="conventions")
    agent("edit_memory", memory_name="conventions", needle="floats", repl="decimals", mode="literal")
    agent("write_memory", memory_name="commands", content="Run pytest.\n")
    agent("rename_memory", old_name="commands", new_name="testing")
    agent("write_memory", memory_name="testing", content="Run pytest -q.\n")
    agent("delete_memory", memory_name="conventions")


@flows.quiet
def another_symbol_changes(agent, world):
    agent("find_symbol", name_path_pattern="total", relative_path=TILL, include_body=True)
    agent("find_symbol", name_path_pattern="Drawer", relative_path=TILL, include_body=True)
    world.edit(TILL, '"open"', '"unlocked"')
    agent("replace_symbol_body", name_path="total", relative_path=TILL, body=NEW_TOTAL)


@flows.needless
def the_symbol_moves_down(agent, world):
    agent("find_symbol", name_path_pattern="total", relative_path=TILL, include_body=True)
    world.edit(TILL, "TAX = 0.2\n", "# The standard rate.\nTAX = 0.2\n")
    agent("replace_symbol_body", name_path="total", relative_path=TILL, body=NEW_TOTAL)


@flows.needless
def replace_a_text_after_an_edit_elsewhere(agent, world):
    agent("read_file", relative_path=TILL)
    world.edit(TILL, '"open"', '"unlocked"')
    agent("replace_content", relative_path=TILL, needle="TAX = 0.2", repl="TAX = 0.25", mode="literal")
