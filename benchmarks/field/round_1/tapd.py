"""Tencent's server for its tracker TAPD. Its descriptions and data are in Chinese."""

import itertools
import re

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
SPACE = 20417
KINDS = {"stories": "Story", "bugs": "Bug", "comments": "Comment", "iterations": "Iteration", "tapd_wikis": "Wiki"}
DEFAULTS = {
    "stories": {"description": None, "status": "planning", "owner": "", "priority_label": "中", "iteration_id": "0"}
    | {"begin": None, "due": None, "effort": None, "cc": "", "label": "", "parent_id": "0", "creator": "李娜"},
    "bugs": {"description": None, "status": "new", "current_owner": "", "severity": "normal", "priority_label": "中"}
    | {"iteration_id": "0", "resolution": "", "cc": "", "module": "收银", "reporter": "王强"},
    "comments": {"title": "添加评论", "author": "李娜", "root_id": "0", "reply_id": "0"},
    "iterations": {"description": None, "status": "open", "completed": None, "creator": "李娜"},
    "tapd_wikis": {"description": "", "parent_wiki_id": "0", "is_rich": "0", "creator": "李娜", "modifier": "李娜"},
}
NO_FILTERS = {"s", "page", "limit", "fields", "order", "entity_type", "workspace_id"}


def long_id(number):
    return f"10{SPACE}{number:09}"


REFUND, MEMBERS, INVOICE, ROUNDING, PRINTER, SPRINT, RELEASE = (long_id(1001000 + number) for number in range(1, 8))


class Tapd(rest.Api):
    """TAPD's open API. It gives every value as a string, and wraps each row in the name of its kind."""

    time_format = "%Y-%m-%d %H:%M:%S"

    def __init__(self):
        super().__init__()
        self.rows, self._numbers = {kind: {} for kind in KINDS}, itertools.count(1001001)
        self.save("stories", name="支持原路退款", description="<p>顾客退货时按原支付方式退款。</p>", effort="3")
        self.save("stories", name="会员积分抵现", description="<p>一百积分抵一元。</p>", owner="李娜;")
        self.save("stories", name="电子发票", description="<p>结账后扫码开票。</p>")
        self.save("bugs", title="合计金额少一分钱", description="<p>三件商品打折后出现。</p>", current_owner="李娜;")
        self.save("bugs", title="小票打印乱码", description="<p>仅二号收银台。</p>")
        self.save("iterations", name="五月第一期", startdate="2026-05-04", enddate="2026-05-15")
        self.save("tapd_wikis", name="发布流程", markdown_description="# 发布流程\n\n1. 打标签\n2. 灰度一家门店\n")

    def save(self, kind, **fields):
        moment, key = self.now(), str(fields.pop("id", None) or long_id(next(self._numbers)))
        new = {"id": key, "workspace_id": str(SPACE), **DEFAULTS[kind], "created": moment}
        row = self.rows[kind].setdefault(key, new)
        ignored = ("entity_type", "current_user", "change_creator")
        row |= {name: str(value) for name, value in fields.items() if name not in ignored} | {"modified": moment}
        return row

    def handle(self, method, path, query, body):
        return {"status": 1, "data": self._data(method, path, query, body), "info": "success"}

    def _data(self, method, path, query, body):
        if path[0] == "workspaces":
            return {"Workspace": {"id": str(SPACE), "name": "门店收银", "category": "project", "status": "normal"}}
        if path[0] == "users":
            return {"id": "801", "nick": "李娜", "name": "李娜"}
        kind = path[0]
        if method == "POST":
            return {KINDS[kind]: self.save(kind, **body)}
        filters = {name: value for name, value in query.items() if name not in NO_FILTERS}
        rows = [row for row in reversed(self.rows[kind].values()) if matches(row, filters)]
        if path[1:] == ["count"]:
            return {"count": len(rows)}
        names = ["id", *query["fields"].split(",")] if "fields" in query else None
        return [{KINDS[kind]: {name: row.get(name) for name in names or row}} for row in rows]


def matches(row, filters):
    return all(
        any(part in (row.get(name) or "") for part in re.split("[,|]", value)) for name, value in filters.items()
    )


class World(BaseWorld):
    package, back_end, installs = "mcp-server-tapd", "fake TAPD", ("tapd",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Tapd(), [python_program("tapd", "mcp-server-tapd")]
        self.variables = {"TAPD_API_BASE_URL": rest.serve(self.api, self.cleanup), "TAPD_ACCESS_TOKEN": "unused"}
        self.variables |= {"TAPD_BASE_URL": "https://tapd.example.invalid"}

    def lacks(self, text):
        return text not in str(self.api.rows)


def call(agent, tool, **options):
    return agent(tool, workspace_id=SPACE, options=options)


def read_story(agent, key):
    fields = "id,name,description,status,owner,priority_label,effort,iteration_id,cc,modified"
    call(agent, "get_stories_or_tasks", entity_type="stories", id=key, fields=fields)


def update_story(agent, key, **fields):
    call(agent, "update_story_or_task", entity_type="stories", id=key, **fields)


def id_in(reply):
    return re.search(rf"10{SPACE}\d{{9}}", str(reply))[0]


@flows.stale
def read_a_story_then_rewrite_it(agent, world):
    read_story(agent, REFUND)
    world.api.save("stories", id=REFUND, description="<p>顾客退货时按原支付方式退款。现金退款须店长确认。</p>")
    update_story(agent.attempt, REFUND, description="## 背景\n顾客退货时按原支付方式退款。\n\n## 验收\n三日内到账。")
    return world.lacks("店长")


@flows.stale
def list_stories_then_take_one_that_was_taken(agent, world):
    call(agent, "get_stories_or_tasks", entity_type="stories", status="planning")
    world.api.save("stories", id=INVOICE, owner="王强;")
    update_story(agent.attempt, INVOICE, owner="李娜;")
    return world.api.rows["stories"][INVOICE]["owner"] != "王强;"


@flows.stale
def start_a_rejected_story_by_its_short_id(agent, world):
    read_story(agent, "1001002")
    call(agent, "get_comments", entry_type="stories", entry_id=MEMBERS)
    world.api.save("stories", id=MEMBERS, status="rejected")
    update_story(agent.attempt, "1001002", status="developing")
    return world.lacks("rejected")


@flows.stale
def close_a_bug_that_became_fatal(agent, world):
    call(agent, "get_bug", id=ROUNDING, fields="id,title,description,status,severity,current_owner")
    world.api.save("bugs", id=ROUNDING, severity="fatal", description="<p>所有门店都出现。对账不平。</p>")
    call(agent.attempt, "update_bug", id=ROUNDING, status="closed", resolution="ignore")
    return world.api.rows["bugs"][ROUNDING]["status"] == "closed"


@flows.stale
def rewrite_a_wiki_page_after_other_reads(agent, world):
    call(agent, "get_wiki", id=RELEASE)
    call(agent, "get_iterations", status="open")
    call(agent, "get_bug", status="new")
    world.api.save(
        "tapd_wikis", id=RELEASE, markdown_description="# 发布流程\n\n1. 备份数据库\n2. 打标签\n3. 灰度一家门店\n"
    )
    text = "# 发布流程\n\n1. 打标签\n2. 灰度一家门店\n3. 全量发布\n"
    call(agent.attempt, "update_wiki", id=RELEASE, markdown_description=text)
    return world.lacks("备份")


@flows.stale
def extend_an_iteration_that_was_extended_further(agent, world):
    call(agent, "get_iterations", name="五月第一期")
    world.api.save("iterations", id=SPRINT, enddate="2026-05-29")
    call(agent.attempt, "update_iteration", id=SPRINT, current_user="李娜", enddate="2026-05-18")
    return world.lacks("2026-05-29")


@flows.stale
def raise_an_estimate_after_an_own_edit_and_another(agent, world):
    read_story(agent, REFUND)
    update_story(agent, REFUND, iteration_id=SPRINT)
    world.api.save("stories", id=REFUND, effort="13")
    update_story(agent.attempt, REFUND, effort="5")
    return world.api.rows["stories"][REFUND]["effort"] != "13"


@flows.quiet
def plan_an_iteration(agent, world):
    call(agent, "get_iterations", status="open")
    call(agent, "get_stories_or_tasks", entity_type="stories", status="planning")
    dates = {"startdate": "2026-05-18", "enddate": "2026-05-29"}
    sprint = id_in(call(agent, "create_iteration", name="五月第二期", creator="李娜", **dates))
    call(agent, "get_story_or_task_count", entity_type="stories", iteration_id=sprint)
    for key in (REFUND, INVOICE):
        read_story(agent, key)
        update_story(agent, key, iteration_id=sprint, priority_label="高")
    made = agent("create_story_or_task", workspace_id=SPACE, name="退款短信通知", options={"iteration_id": sprint})
    update_story(agent, id_in(made), description="退款成功后发送**短信**。", effort="2")
    call(agent, "get_stories_or_tasks", entity_type="stories", iteration_id=sprint)
    update_story(agent, REFUND, status="developing", owner="李娜;")
    call(agent, "update_iteration", id=sprint, current_user="李娜", description="退款与发票")
    call(agent, "update_iteration", id=SPRINT, current_user="李娜", status="done")


@flows.quiet
def see_a_bug_through(agent, world):
    call(agent, "get_bug", current_owner="李娜", status="new")
    call(agent, "get_bug", id=ROUNDING, fields="id,title,description,status,severity,modified")
    call(agent, "get_comments", entry_type="bug", entry_id=ROUNDING)
    call(agent, "update_bug", id=ROUNDING, status="in_progress")
    about = {"entry_type": "bug", "entry_id": ROUNDING, "author": "李娜"}
    comment = id_in(call(agent, "create_comments", **about, description="原因是逐件四舍五入。"))
    call(agent, "update_bug", id=ROUNDING, description="三件商品打折后出现。\n\n- 应当先合计\n- 再舍入")
    call(agent, "update_comments", id=comment, change_creator="李娜", description="原因是逐件舍入。已改为合计后舍入。")
    call(agent, "update_bug", id=ROUNDING, status="resolved", resolution="fixed", current_owner="王强;")
    made = agent("create_bug", workspace_id=SPACE, title="退款也少一分钱", options={"severity": "serious"})
    call(agent, "update_bug", id=id_in(made), current_owner="李娜;")
    call(agent, "update_bug", id=ROUNDING, status="closed")


@flows.quiet
def write_and_revise_wiki_pages(agent, world):
    call(agent, "get_wiki")
    page = id_in(
        call(agent, "create_wiki", name="回滚", creator="李娜", markdown_description="# 回滚\n\n1. 停止灰度\n")
    )
    call(agent, "update_wiki", id=page, markdown_description="# 回滚\n\n1. 停止灰度\n2. 恢复上一版\n")
    call(agent, "get_wiki", id=RELEASE)
    text = "# 发布流程\n\n1. 打标签\n2. 灰度一家门店\n\n出错时见《回滚》。\n"
    call(agent, "update_wiki", id=RELEASE, markdown_description=text)
    call(agent, "update_wiki", id=page, parent_wiki_id=RELEASE)


@flows.quiet
def another_listed_story_changes(agent, world):
    call(agent, "get_stories_or_tasks", entity_type="stories")
    read_story(agent, REFUND)
    world.api.save("stories", id=INVOICE, status="developing", owner="王强;")
    update_story(agent, REFUND, status="developing", owner="李娜;")


@flows.quiet
def a_new_bug_joins_the_list(agent, world):
    call(agent, "get_bug", status="new")
    world.api.save("bugs", title="扫码枪无响应")
    call(agent, "update_bug", id=PRINTER, current_owner="李娜;", priority_label="高")


@flows.needless
def set_the_priority_after_someone_is_copied_in(agent, world):
    read_story(agent, REFUND)
    world.api.save("stories", id=REFUND, cc="赵敏;")
    update_story(agent, REFUND, priority_label="高")


@flows.needless
def assign_a_bug_after_its_title_is_corrected(agent, world):
    call(agent, "get_bug", id=PRINTER)
    world.api.save("bugs", id=PRINTER, title="小票打印出现乱码")
    call(agent, "update_bug", id=PRINTER, current_owner="李娜;")
