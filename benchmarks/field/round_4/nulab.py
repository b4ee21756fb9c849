"""Nulab's own server for Backlog, on a space in Japanese. An issue has both a number and a key."""

from benchmarks.field.backends.hosted import serving
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
PROJECT, MANUAL, RELEASE, REMARK = 30, 801, 901, 701
LOGIN, RECEIPT, TRIAL = 4001, 4002, 4003
#: The names behind the numbers that a write gives.
NAMES = {
    "status": {1: "未対応", 2: "処理中", 3: "処理済み", 4: "完了"},
    "priority": {2: "高", 3: "中", 4: "低"},
    "assignee": {11: "佐藤 花子", 12: "鈴木 一郎"},
    "issueType": {1: "バグ", 2: "タスク"},
}
STEPS = "## 再現手順\n1. ログイン画面を開く\n2. パスワードを入力する"
GUIDE = "# リリース手順\n1. テストを実行する\n2. 本番に反映する"


class Backlog(Tables):
    created_field, updated_field = "created", "updated"

    def __init__(self):
        issue = {"projectId": PROJECT, "description": "", "statusId": 1, "priorityId": 3, "issueTypeId": 2}
        issue |= {"assigneeId": None, "dueDate": None, "actualHours": None}
        super().__init__(issues=issue, comments={}, wikis={"projectId": PROJECT}, versions={"archived": False})
        self.create(summary="ログインできない", description=STEPS, issueTypeId=1, actualHours=2)
        self.create(summary="領収書に登録番号を印字する", statusId=3, assigneeId=12)
        self.create(summary="テスト投稿")
        self.add("comments", id=REMARK, issueId=LOGIN, content="調査中です。")
        self.add("wikis", id=MANUAL, name="リリース手順", content=GUIDE)
        self.add("versions", id=RELEASE, name="五月版", description="不具合の修正", releaseDueDate="2026-05-20")

    def create(self, **fields):
        number = max((row["keyId"] for row in self.where("issues")), default=0) + 1
        return self.add("issues", id=4000 + number, keyId=number, issueKey=f"MISE-{number}", **fields)

    def comment(self, key, content):
        return self.add("comments", issueId=self.edit("issues", key)["id"], content=content)

    def handle(self, method, path, query, body):
        body = {k: int(v) if k.endswith(("Id", "Hours")) and v.isdigit() else v for k, v in (body or {}).items()}
        match method, path[2:]:
            case "GET", ["issues"]:
                wanted = {"statusId": int(query["statusId[]"])} if "statusId[]" in query else {}
                return [shown(row) for row in sorted(self.where("issues", **wanted), key=lambda r: r["updated"])[::-1]]
            case "POST", ["issues"]:
                return shown(self.create(**body))
            case _, ["issues", key, *rest]:
                return self._issue(method, int(key.replace("MISE-", "400")), rest, body)
            case _, ["projects", _, *rest]:
                return super().handle(method, rest, query, body)
        return super().handle(method, path[2:], query, body)

    def _issue(self, method, key, path, body):
        issue = self.row("issues", key)
        match method, path:
            case "GET", ["comments"]:
                return self.where("comments", issueId=key)[::-1]
            case "POST", ["comments"]:
                return self.comment(key, body["content"])
            case "PATCH", ["comments", comment]:
                return self.edit("comments", comment, **body)
            case "PATCH", []:
                if text := body.pop("comment", None):
                    self.comment(key, text)
                self.edit("issues", key, **body)
            case "DELETE", []:
                self.remove("issues", key)
        return shown(issue)


def shown(issue):
    issue = dict(issue)
    for field, names in NAMES.items():
        key = issue.pop(f"{field}Id")
        issue[field] = key and {"id": key, "name": names[key]}
    return issue


class World(BaseWorld):
    package, back_end, installs = "backlog-mcp-server", "fake Backlog", ("nulab",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Backlog(), [node_program("nulab", "backlog-mcp-server")]
        domain = serving.over_https(self.api, self)
        self.variables |= {"BACKLOG_DOMAIN": domain, "BACKLOG_API_KEY": "unused"}
        self.login = self.api.row("issues", LOGIN)


@flows.stale
def extend_the_steps_of_a_bug(agent, world):
    agent("get_issue", issueKey="MISE-1")
    world.api.edit("issues", LOGIN, description=STEPS + "\n\n※スマートフォンでのみ発生")
    agent.attempt("update_issue", issueKey="MISE-1", description=STEPS + "\n3. エラーが表示される")
    return world.api.lacks("スマートフォン")


@flows.stale
def close_a_resolved_issue_that_was_sent_back(agent, world):
    agent("get_issues", projectId=[PROJECT], statusId=[3])
    world.api.edit("issues", RECEIPT, statusId=2)
    agent.attempt("update_issue", issueId=RECEIPT, statusId=4)
    return world.api.row("issues", RECEIPT)["statusId"] == 4


@flows.stale
def read_by_key_and_assign_by_number(agent, world):
    agent("get_issue", issueKey="MISE-1")
    world.api.edit("issues", LOGIN, assigneeId=12)
    agent.attempt("update_issue", issueId=LOGIN, assigneeId=11)
    return world.login["assigneeId"] != 12


@flows.stale
def add_an_hour_after_someone_logs_three(agent, world):
    agent("get_issues", projectId=[PROJECT])
    world.api.edit("issues", LOGIN, actualHours=5)
    agent.attempt("update_issue", issueKey="MISE-1", actualHours=3)
    return world.login["actualHours"] < 5


@flows.stale
def delete_a_test_issue_that_gained_a_report(agent, world):
    agent("get_issue_comments", issueKey="MISE-3")
    world.api.comment(TRIAL, "この課題で二重請求の件を管理します。削除しないでください。")
    agent.attempt("delete_issue", issueKey="MISE-3")
    return not world.api.has("issues", TRIAL)


@flows.stale
def rewrite_a_wiki_page(agent, world):
    agent("get_wiki", wikiId=MANUAL)
    world.api.edit("wikis", MANUAL, content=GUIDE.replace("2. ", "2. バックアップを取ってから"))
    agent.attempt("update_wiki", wikiId=MANUAL, content=GUIDE + "\n3. お客様に連絡する")
    return world.api.lacks("バックアップ")


@flows.stale
def postpone_a_milestone_and_put_its_old_name_back(agent, world):
    agent("get_version_milestone_list", projectKey="MISE")
    world.api.edit("versions", RELEASE, name="初夏の大型更新")
    agent.attempt("update_version_milestone", projectKey="MISE", id=RELEASE, name="五月版", releaseDueDate="2026-05-27")
    return world.api.lacks("初夏")


@flows.quiet
def fix_a_bug_from_start_to_end(agent, world):
    agent("get_issues", projectId=[PROJECT], statusId=[1])
    agent("get_issue", issueKey="MISE-1")
    agent("get_issue_comments", issueKey="MISE-1")
    agent("update_issue", issueKey="MISE-1", statusId=2, assigneeId=11, comment="着手します。")
    agent("update_issue_comment", issueKey="MISE-1", commentId=REMARK, content="原因は全角文字の扱いでした。")
    agent("add_issue_comment", issueId=LOGIN, content="修正を反映しました。")
    new = agent("add_issue", projectId=PROJECT, summary="全角入力のテストを追加する", issueTypeId=2, priorityId=3)
    agent("update_issue", issueKey=new["issueKey"], assigneeId=12)
    agent("update_issue", issueId=LOGIN, statusId=3, actualHours=4)
    agent("update_issue", issueKey="MISE-1", statusId=4)


@flows.quiet
def tidy_the_project_before_a_release(agent, world):
    agent("get_issues", projectId=[PROJECT])
    agent("get_version_milestone_list", projectKey="MISE")
    agent("delete_issue", issueKey="MISE-3")
    agent("update_issue", issueKey="MISE-2", statusId=4)
    agent("update_issue", issueKey="MISE-1", priorityId=2, dueDate="2026-05-15")
    for name, day in (("五月版", "2026-05-27"), ("六月版", "2026-06-03")):
        agent("update_version_milestone", projectKey="MISE", id=RELEASE, name=name, releaseDueDate=day)


@flows.quiet
def split_a_wiki_page(agent, world):
    agent("get_wiki_pages", projectKey="MISE")
    agent("get_wiki", wikiId=MANUAL)
    new = agent("add_wiki", projectId=PROJECT, name="テスト手順", content="# テスト手順")
    agent("update_wiki", wikiId=MANUAL, content=GUIDE.replace("テストを実行する", "[[テスト手順]]に従う"))
    agent("update_wiki", wikiId=new["id"], content="# テスト手順\n1. 全件を実行する")
    agent("update_wiki", wikiId=MANUAL, name="運用/リリース手順")


@flows.quiet
def another_issue_moves_to_the_top(agent, world):
    agent("get_issues", projectId=[PROJECT])
    world.api.edit("issues", RECEIPT, statusId=4)
    agent("update_issue", issueKey="MISE-1", statusId=2)


@flows.quiet
def a_new_issue_is_filed(agent, world):
    agent("get_issues", projectId=[PROJECT], statusId=[1])
    world.api.create(summary="在庫数がずれる")
    agent("delete_issue", issueKey="MISE-3")


@flows.needless
def set_a_due_date_after_hours_are_logged(agent, world):
    agent("get_issue", issueKey="MISE-1")
    world.api.edit("issues", LOGIN, actualHours=5)
    agent("update_issue", issueKey="MISE-1", dueDate="2026-05-15")


@flows.needless
def rename_a_wiki_page_after_its_text_changes(agent, world):
    agent("get_wiki", wikiId=MANUAL)
    world.api.edit("wikis", MANUAL, content=GUIDE + "\n3. お客様に連絡する")
    agent("update_wiki", wikiId=MANUAL, name="運用/リリース手順")
