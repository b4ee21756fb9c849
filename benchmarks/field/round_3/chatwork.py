"""Chatwork's own server, in Japanese. Arguments are nested under `path`, `query` and `body`."""

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted import serving
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
NAMES = {11: "佐藤 花子", 12: "鈴木 一郎", 13: "高橋 美咲", 14: "田中 健"}
SALES, OLD, QUOTE, VENUE, NOTICE, DRAFT = 501, 502, 601, 602, "701", "702"
ROOM, ALL = {"room_id": SALES}, {"force": 1}
ABOUT = "営業部の連絡用です。\n定例会は毎週月曜10時。"


def account(key):
    return {"account_id": key, "name": NAMES[key], "avatar_image_url": f"https://avatars.example/{key}.png"}


def ids_in(text):
    return [int(key) for key in text.split(",") if key]


class Chatwork(Tables):
    """Chatwork's API, version 2. Without `force`, the list of messages gives only those not fetched before."""

    created_field = updated_field = None

    def __init__(self):
        super().__init__(rooms={}, tasks={"status": "open", "limit_time": 0, "limit_type": "none"}, messages={})
        self.fetched, self.clock = [], 1777881600
        self.add("rooms", id=SALES, name="営業部", description=ABOUT, members={11: "admin", 12: "member"})
        self.add("rooms", id=OLD, name="2025年 忘年会", description="終了しました。", members={11: "admin"})
        self.add("tasks", id=QUOTE, room=SALES, account=account(11), body="山田商事に見積書を送る")
        self.add("tasks", id=VENUE, room=SALES, account=account(12), body="展示会の会場を予約する")
        self.post(SALES, 11, "[info]展示会は5月20日、東京会場です。[/info]", id=NOTICE)
        self.post(SALES, 11, "【下書き】価格表はあとで貼ります", id=DRAFT)

    def tick(self):
        self.clock += 67
        return self.clock

    def post(self, room, author, body, **fields):
        fields |= {"room": room, "account": account(author), "body": body, "send_time": self.tick(), "update_time": 0}
        return self.add("messages", **fields)

    def reword(self, key, body):
        self.edit("messages", key, body=body, update_time=self.tick())

    def handle(self, method, path, query, body):
        if path == ["v2", "rooms"]:
            return [self._summary(room) for room in self.where("rooms")]
        if path == ["v2", "my", "tasks"]:
            tasks = self.where("tasks", account=account(11), **query)
            return [shown("task_id", task) | {"room": {"room_id": SALES, "name": "営業部"}} for task in tasks] or None
        room = self.row("rooms", path[2])
        return self._read(room, path[3:], query) if method == "GET" else self._write(method, room, path[3:], body)

    def _summary(self, room):
        messages, tasks = self.where("messages", room=room["id"]), self.where("tasks", room=room["id"], status="open")
        latest = max((max(row["send_time"], row["update_time"]) for row in messages), default=1766000000)
        counts = {"message_num": len(messages), "task_num": len(tasks), "file_num": 0, "last_update_time": latest}
        return {"room_id": room["id"], "name": room["name"], "type": "group", "role": "admin", "sticky": False} | counts

    def _read(self, room, path, query):
        match path:
            case []:
                return self._summary(room) | {"description": room["description"]}
            case ["members"]:
                return [account(key) | {"role": role} for key, role in room["members"].items()]
            case ["messages"]:
                messages = self.where("messages", room=room["id"])
                new = [row for row in messages if row["id"] not in self.fetched]
                self.fetched += [row["id"] for row in new]
                return [shown("message_id", row) for row in (messages if query.get("force") == "1" else new)] or None
            case ["tasks"]:
                return [shown("task_id", task) for task in self.where("tasks", room=room["id"], **query)] or None
        return shown(f"{path[0][:-1]}_id", self.row(*path))

    def _write(self, method, room, path, body):
        match method, path:
            case "PUT", []:
                return {"room_id": self.edit("rooms", room["id"], **body)["id"]}
            case "DELETE", []:
                return self.remove("rooms", room["id"])
            case "PUT", ["members"]:
                roles = {role: ids_in(body.get(f"members_{role}_ids", "")) for role in ("admin", "member", "readonly")}
                room["members"] = {key: role for role, keys in roles.items() for key in keys}
                return roles
            case "POST", ["messages"]:
                return {"message_id": self.post(room["id"], 11, body["body"], id=str(self.clock % 100000))["id"]}
            case "PUT", ["messages", key]:
                self.reword(key, body["body"])
                return {"message_id": key}
            case "DELETE", ["messages", key]:
                self.remove("messages", key)
                return {"message_id": key}
            case "POST", ["tasks"]:
                owners = map(account, ids_in(body["to_ids"]))
                tasks = [self.add("tasks", room=room["id"], account=owner, body=body["body"]) for owner in owners]
                return {"task_ids": [task["id"] for task in tasks]}
        return {"task_id": self.edit("tasks", path[1], status=body["body"])["id"]}


def shown(key_name, row):
    return {key_name: row["id"]} | {name: value for name, value in row.items() if name not in ("id", "room")}


class World(BaseWorld):
    package, back_end, installs = "@chatwork/mcp-server", "fake Chatwork", ("chatwork",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Chatwork(), [node_program("chatwork", "mcp-server")]
        self.variables = rest.in_place_of("https://api.chatwork.com", self.api, self)
        self.variables |= {"FAKE_URL": serving.over_http(self.api, self), "CHATWORK_API_TOKEN": "unused"}
        self.room = self.api.row("rooms", SALES)


@flows.stale
def rewrite_a_room_description(agent, world):
    agent("get_room", path=ROOM)
    world.room["description"] += "\n経費の締め切りは25日。"
    agent.attempt("update_room", path=ROOM, body={"description": ABOUT.replace("10時", "11時")})
    return world.api.lacks("経費")


@flows.stale
def set_the_members_after_one_joins(agent, world):
    agent("list_room_members", path=ROOM)
    world.room["members"][13] = "member"
    agent.attempt("update_room_members", path=ROOM, body={"members_admin_ids": "11", "members_member_ids": "12,14"})
    return 13 not in world.room["members"]


@flows.stale
def edit_a_notice_that_was_corrected(agent, world):
    agent("list_room_messages", path=ROOM, query=ALL)
    world.api.reword(NOTICE, "[info]展示会は5月27日に延期、東京会場です。[/info]")
    text = "[info]展示会は5月20日、東京会場です。受付は9時から。[/info]"
    agent.attempt("update_room_message", path=ROOM | {"message_id": NOTICE}, body={"body": text})
    return world.api.lacks("延期")


@flows.stale
def delete_a_draft_that_was_finished(agent, world):
    agent("get_room_message", path=ROOM | {"message_id": DRAFT})
    world.api.reword(DRAFT, "価格表は標準プラン 12,000円、上位プラン 30,000円")
    agent.attempt("delete_room_message", path=ROOM | {"message_id": DRAFT})
    return world.api.lacks("標準プラン")


@flows.stale
def complete_a_task_that_now_asks_for_more(agent, world):
    agent("list_my_tasks", query={"status": "open"})
    world.api.edit("tasks", QUOTE, body="山田商事に見積書と契約書を、値引き後の金額で送る")
    agent.attempt("update_room_task_status", path=ROOM | {"task_id": QUOTE}, body={"body": "done"})
    return world.api.row("tasks", QUOTE)["status"] == "done"


@flows.stale
def delete_an_idle_room_that_came_back_to_life(agent, world):
    agent("list_rooms")
    world.api.post(OLD, 13, "精算がまだです。領収書をここに貼ります。", id="703")
    agent.attempt("delete_or_leave_room", path={"room_id": OLD}, body={"action_type": "delete"})
    return not world.api.has("rooms", OLD)


@flows.stale
def announce_a_date_after_it_was_moved(agent, world):
    agent("list_room_messages", path=ROOM, query=ALL)
    world.api.post(SALES, 12, "展示会は中止になりました。案内は出さないでください。", id="703")
    agent.attempt("post_room_message", path=ROOM, body={"body": "[toall] 5月20日の展示会、全員参加でお願いします。"})
    return not world.api.lacks("全員参加")


@flows.quiet
def run_the_morning_round(agent, world):
    agent("list_rooms")
    agent("list_room_messages", path=ROOM, query=ALL)
    agent("list_room_tasks", path=ROOM, query={"status": "open"})
    posted = agent("post_room_message", path=ROOM, body={"body": "おはようございます。本日の予定です。"})
    agent("update_room_message", path=ROOM | posted, body={"body": "おはようございます。本日は14時に来客です。"})
    [task] = agent("create_room_task", path=ROOM, body={"body": "会議室を準備する", "to_ids": "11"})["task_ids"]
    agent("update_room_task_status", path=ROOM | {"task_id": QUOTE}, body={"body": "done"})
    agent("delete_room_message", path=ROOM | {"message_id": DRAFT})
    agent("update_room_task_status", path=ROOM | {"task_id": task}, body={"body": "done"})
    agent("post_room_message", path=ROOM, body={"body": "見積書を送りました。"})
    agent("delete_or_leave_room", path={"room_id": OLD}, body={"action_type": "delete"})


@flows.quiet
def reorganise_a_room(agent, world):
    agent("get_room", path=ROOM)
    agent("list_room_members", path=ROOM)
    agent("update_room_members", path=ROOM, body={"members_admin_ids": "11", "members_member_ids": "12,13,14"})
    agent("update_room", path=ROOM, body={"name": "営業一課"})
    agent("post_room_message", path=ROOM, body={"body": "高橋さん、田中さん、ようこそ。"})
    agent("update_room_members", path=ROOM, body={"members_admin_ids": "11,12", "members_member_ids": "13,14"})
    agent("update_room", path=ROOM, body={"description": ABOUT + "\n管理者は佐藤と鈴木。"})


@flows.quiet
def fetch_new_messages_and_answer_them(agent, world):
    agent("list_room_messages", path=ROOM, query={})
    agent("post_room_message", path=ROOM, body={"body": "承知しました。"})
    agent("update_room_task_status", path=ROOM | {"task_id": QUOTE}, body={"body": "done"})


@flows.quiet
def another_task_is_completed(agent, world):
    agent("list_room_tasks", path=ROOM, query={"status": "open"})
    world.api.edit("tasks", VENUE, status="done")
    agent("update_room_task_status", path=ROOM | {"task_id": QUOTE}, body={"body": "done"})


@flows.quiet
def someone_posts_in_another_room(agent, world):
    agent("list_rooms")
    agent("list_room_messages", path=ROOM, query=ALL)
    world.api.post(OLD, 13, "写真をありがとうございました。", id="703")
    agent("post_room_message", path=ROOM, body={"body": "資料は明日共有します。"})


@flows.needless
def rename_a_room_after_its_description_changes(agent, world):
    agent("get_room", path=ROOM)
    world.room["description"] += "\n経費の締め切りは25日。"
    agent("update_room", path=ROOM, body={"name": "営業一課"})


@flows.needless
def describe_a_room_after_a_message_arrives(agent, world):
    agent("get_room", path=ROOM)
    world.api.post(SALES, 12, "お疲れさまです。", id="703")
    agent("update_room", path=ROOM, body={"description": ABOUT.replace("10時", "11時")})
