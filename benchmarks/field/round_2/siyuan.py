"""A server for the SiYuan notebook. Its descriptions and data are in Chinese, and its blocks are kramdown."""

import contextlib
import itertools
import re
import sqlite3

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
NOTEBOOK = "20260301090000-k3x9w2b"
COLUMNS = ("id", "parent_id", "root_id", "box", "hpath", "name", "content", "markdown", "type", "subtype", "sort")
COLUMNS += ("created", "updated")
DOCUMENTS = {
    "/周会纪要": "## 决议\n\n五月九日举办品尝会。\n\n预算上限三千元。\n\n"
    "## 待办\n\n- [ ] 预订货车\n- [ ] 印传单\n\n草稿待删。",
    "/供应商": "瓶子找玻璃厂的王经理。\n\n木箱还没有供应商。",
}


def key_of(number):
    return f"20260504080{number:03}-p{number:02}m7qz"


MINUTES, _, DATE, BUDGET, _, TASKS, DRAFT, SUPPLIERS, BOTTLES, CRATES = map(key_of, range(1, 11))


class Kernel(rest.Api):
    """SiYuan's kernel. A document is a flat run of blocks, and queries run on SQLite, as they do in SiYuan."""

    time_format = "%Y%m%d%H%M%S"

    def __init__(self):
        super().__init__()
        self.blocks, self._numbers = [], itertools.count(1)
        for path, text in DOCUMENTS.items():
            self.create(path, text)

    def block(self, key):
        return {block["id"]: block for block in self.blocks}[key]

    def create(self, path, text):
        key, moment = key_of(next(self._numbers)), self.now()
        values = [key, "", key, NOTEBOOK, path, "", path.rpartition("/")[2], "", "d", "", 0, moment, moment]
        self.blocks.append(dict(zip(COLUMNS, values, strict=True)))
        self.insert(key, text)
        return key

    def insert(self, previous, text):
        """Put blocks after one, or at the start of a document. Returns the first."""
        place, root = self.blocks.index(self.block(previous)), self.block(self.block(previous)["root_id"])
        for offset, part in enumerate(text.strip().split("\n\n"), 1):
            key = key_of(next(self._numbers))
            child = {"id": key, "parent_id": root["id"], "type": "p", "created": self.now()}
            self.blocks.insert(place + offset, root | child)
            self.edit(key, part)
        return self.blocks[place + 1]["id"]

    def append(self, root, text):
        return self.insert([block["id"] for block in self.blocks if block["root_id"] == root][-1], text)

    def edit(self, key, text):
        block, kinds = self.block(key), {"#": ("h", "h2", 5), "-": ("l", "t", 20)}
        if block["type"] == "d":
            self.blocks = [other for other in self.blocks if other["parent_id"] != key]
            return self.insert(key, text)
        block |= dict(zip(("type", "subtype", "sort"), kinds.get(text[0], ("p", "", 10)), strict=True))
        block |= {"markdown": text, "content": " ".join(re.sub(r"#|- \[.\]", "", text).split()), "updated": self.now()}
        self.block(block["root_id"])["updated"] = block["updated"]
        return key

    def kramdown(self, key):
        block = self.block(key)
        marks = f'id="{key}" updated="{block["updated"]}"'
        if block["type"] != "d":
            return f"{block['markdown']}\n{{: {marks}}}"
        children = [self.kramdown(child["id"]) for child in self.blocks if child["parent_id"] == key]
        return "\n\n".join([*children, f'{{: {marks} title="{block["content"]}" type="doc"}}\n'])

    def query(self, statement):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            database.execute(f"CREATE TABLE blocks ({', '.join(COLUMNS)})")
            database.executemany(f"INSERT INTO blocks VALUES (:{', :'.join(COLUMNS)})", self.blocks)
            return [dict(row) for row in database.execute(statement)]

    def handle(self, method, path, query, body):
        return {"code": 0, "msg": "", "data": self._data(path[-1], body)}

    def _data(self, action, body):
        match action:
            case "lsNotebooks":
                return {"notebooks": [{"id": NOTEBOOK, "name": "门店", "icon": "", "sort": 0, "closed": False}]}
            case "sql":
                return self.query(body["stmt"])
            case "getBlockKramdown":
                is_there = any(block["id"] == body["id"] for block in self.blocks)
                return {"id": body["id"], "kramdown": self.kramdown(body["id"]) if is_there else ""}
            case "createDocWithMd":
                return self.create(body["path"], body["markdown"])
            case "updateBlock":
                return self._transaction("update", self.edit(body["id"], body["data"]))
            case "insertBlock":
                return self._transaction("insert", self.insert(body["previousID"], body["data"]))
            case "appendBlock":
                return self._transaction("insert", self.append(body["parentID"], body["data"]))
            case "deleteBlock":
                self.block(self.block(body["id"])["root_id"])["updated"] = self.now()
                self.blocks.remove(self.block(body["id"]))
                return [
                    {"doOperations": [{"action": "delete", "data": None, "id": body["id"]}], "undoOperations": None}
                ]
        return {"id": "62jtmqi"}  # a notification

    def _transaction(self, action, key):
        block = self.block(key)
        inner = f'<div contenteditable="true" spellcheck="false">{block["content"]}</div>'
        markup = f'<div data-node-id="{key}" class="{block["type"]}" updated="{block["updated"]}">{inner}</div>'
        return [{"doOperations": [{"action": action, "data": markup, "id": key}], "undoOperations": None}]


class World(BaseWorld):
    package, back_end, installs = "siyuan-mcp-server", "fake SiYuan", ("siyuan",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Kernel(), [python_program("siyuan", "siyuan-mcp-server")]
        self.variables = {"SIYUAN_API_URL": rest.serve(self.api, self.cleanup), "SIYUAN_API_TOKEN": "unused"}

    def lacks(self, text):
        return text not in str(self.api.blocks)


def id_in(reply):
    return re.search(r"\d{14}-\w{7}", str(reply))[0]


@flows.stale
def read_a_block_then_rewrite_it(agent, world):
    agent("get_block_content", block_id=BUDGET)
    world.api.edit(BUDGET, "预算上限五千元。")
    agent.attempt("update_block", block_id=BUDGET, data="预算上限**三千元**。超出须审批。")
    return world.lacks("五千")


@flows.stale
def read_the_document_then_tick_a_task(agent, world):
    agent("find_documents", notebook_id=NOTEBOOK)
    agent("get_block_content", block_id=MINUTES)
    world.api.edit(TASKS, "- [ ] 预订货车\n- [ ] 印传单\n- [ ] 申请许可")
    agent.attempt("update_block", block_id=TASKS, data="- [x] 预订货车\n- [ ] 印传单")
    return world.lacks("许可")


@flows.stale
def search_then_delete_a_draft_that_was_finished(agent, world):
    agent("search_blocks", query="草稿")
    world.api.edit(DRAFT, "下次周会改到周三。")
    agent.attempt("delete_block", block_id=DRAFT)
    return world.lacks("周三")


@flows.stale
def query_then_rewrite_a_block(agent, world):
    agent("execute_sql", query="SELECT id, markdown FROM blocks WHERE hpath = '/供应商' AND type = 'p'")
    agent("search_blocks", query="木箱")  # the server masks the ids in the rows of a query
    world.api.edit(CRATES, "木箱已向林场订购。")
    agent.attempt("update_block", block_id=CRATES, data="木箱还没有供应商。本周询价。")
    return world.lacks("林场")


@flows.stale
def rewrite_a_document_that_got_a_block(agent, world):
    agent("get_block_content", block_id=SUPPLIERS)
    world.api.append(SUPPLIERS, "标签找印刷厂。")
    agent.attempt("update_block", block_id=SUPPLIERS, data="## 瓶子\n\n玻璃厂的王经理。\n\n## 木箱\n\n还没有供应商。")
    return world.lacks("印刷厂")


@flows.stale
def read_two_blocks_then_merge_them(agent, world):
    agent("get_blocks_content", block_ids=[DATE, BUDGET])
    agent("update_block", block_id=DATE, data="五月九日举办品尝会。预算上限三千元。")
    world.api.edit(BUDGET, "预算上限三千元。不含场地费。")
    agent.attempt("delete_block", block_id=BUDGET)
    return world.lacks("场地费")


@flows.stale
def search_then_correct_a_date_that_was_moved(agent, world):
    agent("search_blocks", query="品尝会", block_type="p")
    agent("find_notebooks")
    world.api.edit(DATE, "五月十六日举办品尝会。")
    agent.attempt("update_block", block_id=DATE, data="五月九日下午三点举办品尝会。")
    return world.lacks("十六日")


@flows.quiet
def tidy_the_minutes(agent, world):
    agent("find_notebooks")
    agent("find_documents", notebook_id=NOTEBOOK)
    agent("get_block_content", block_id=MINUTES)
    agent("update_block", block_id=TASKS, data="- [x] 预订货车\n- [ ] 印传单")
    added = id_in(agent("insert_block", previous_id=BUDGET, data="场地设在码头店。"))
    agent("search_blocks", query="草稿")
    agent("delete_block", block_id=DRAFT)
    agent("update_block", block_id=added, data="场地设在码头店的后院。")
    agent("append_block", parent_id=MINUTES, data="## 下次会议\n\n五月十一日。")
    agent("update_block", block_id=TASKS, data="- [x] 预订货车\n- [x] 印传单")
    agent("push_message", msg="纪要已整理")


@flows.quiet
def move_a_topic_into_a_new_document(agent, world):
    agent("execute_sql", query="SELECT id, content, updated FROM blocks ORDER BY updated DESC LIMIT 5")
    agent("search_blocks", query="", parent_id=MINUTES, block_type="p")
    agent("get_blocks_content", block_ids=[DATE, BUDGET])
    made = id_in(agent("create_document", notebook_id=NOTEBOOK, path="/品尝会", markdown="五月九日。\n\n上限三千元。"))
    agent("get_block_content", block_id=made)
    agent("append_block", parent_id=made, data="- [ ] 买杯子")
    agent("delete_block", block_id=BUDGET)
    agent("update_block", block_id=DATE, data=f'详见(({made} "品尝会"))。')
    agent("update_block", block_id=made, data="## 安排\n\n五月九日。上限三千元。\n\n- [ ] 买杯子")


@flows.quiet
def rename_a_term_everywhere(agent, world):
    agent("search_blocks", query="供应商")
    agent("execute_sql", query="SELECT count(*) AS n FROM blocks WHERE content LIKE '%供应商%'")
    agent("update_block", block_id=CRATES, data="木箱还没有供货方。")
    agent("get_block_content", block_id=BOTTLES)
    agent("update_block", block_id=BOTTLES, data="瓶子的供货方是玻璃厂。")


@flows.quiet
def another_found_block_changes(agent, world):
    agent("search_blocks", query="", parent_id=SUPPLIERS)
    world.api.edit(BOTTLES, "瓶子找玻璃厂的李经理。")
    agent("update_block", block_id=CRATES, data="木箱已向林场订购。")


@flows.quiet
def another_document_that_was_read_changes(agent, world):
    agent("get_block_content", block_id=SUPPLIERS)
    agent("get_block_content", block_id=MINUTES)
    world.api.append(SUPPLIERS, "标签找印刷厂。")
    agent("delete_block", block_id=DRAFT)


@flows.needless
def rewrite_a_block_after_another_in_its_document_changes(agent, world):
    agent("get_block_content", block_id=MINUTES)
    world.api.edit(TASKS, "- [x] 预订货车\n- [ ] 印传单")
    agent("update_block", block_id=BUDGET, data="预算上限三千五百元。")


@flows.needless
def append_after_someone_else_has_appended(agent, world):
    agent("get_block_content", block_id=SUPPLIERS)
    world.api.append(SUPPLIERS, "标签找印刷厂。")
    agent("append_block", parent_id=SUPPLIERS, data="瓶盖找五金店。")
