"""Calls whose result comes later: as that of a task, or after another round."""

import itertools
import threading

import pytest

from stateguard import Unverifiable
from stateguard_adapters.mcp.session import open_calls
from stateguard_adapters.mcp.session.open_calls import OpenCall
from stateguard_adapters.mcp.state.interface import Admitted
from stateguard_adapters.mcp.wire.tasks import final_response
from tests.support.mcp_wire import SECONDS
from tests.support.record_puppet import READ, WRITE, is_replay, record_show, run

both_eras = pytest.mark.parametrize("modern", [False, True], ids=["legacy", "modern"])
QUESTION = {"resultType": "input_required", "inputRequests": {"q": {"method": "elicitation/create", "params": {}}}}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def serve_tasks(server, modern, wanted):
    """Turn the wanted calls into tasks, which do their work at the second poll."""
    requests, polls, results, ids = {}, {}, {}, map(str, itertools.count())

    def call(request):
        if not wanted(request):
            return run(server, request)
        task = {"taskId": next(ids), "status": "working", "pollIntervalMs" if modern else "pollInterval": 1}
        requests[task["taskId"]] = request
        return {"resultType": "task", **task} if modern else {"task": task}

    def get(request):
        task_id = request["params"]["taskId"]
        polls[task_id] = polls.get(task_id, 0) + 1
        if polls[task_id] == 1:
            return {"taskId": task_id, "status": "working", "pollIntervalMs" if modern else "pollInterval": 1}
        results[task_id] = run(server, requests[task_id])
        return {"taskId": task_id, "status": "completed", **({"result": results[task_id]} if modern else {})}

    server.answers |= {"tools/call": call, "tasks/get": get, "tasks/result": lambda r: results[r["params"]["taskId"]]}


def through_task(client, tool, **arguments):
    extra = {} if client.meta else {"task": {}}
    handle = client.ask("tools/call", name=tool, arguments=arguments, **extra)["result"]
    task = handle.get("task", handle)
    while task["status"] == "working":
        task = client.ask("tasks/get", taskId=task["taskId"])["result"]
    return task.get("result") or client.ask("tasks/result", taskId=task["taskId"])["result"]


def reads(request):
    return request["params"]["name"] == "read_record"


@both_eras
def test_a_read_that_runs_as_a_task_is_remembered_and_its_replay_is_followed(modern):
    with record_show(modern=modern, tools=[{**READ, "execution": {"taskSupport": "required"}}, WRITE]) as show:
        client, server = show
        serve_tasks(server, modern, lambda request: reads(request) and (modern or "task" in request["params"]))
        assert "first" in through_task(client, "read_record", id="a")["content"][0]["text"]
        server.value = "theirs"
        assert "theirs" in client.refusal("write_record", id="a", value="mine")
        through_task(client, "read_record", id="a")
        assert client.refusal("write_record", id="a", value="mine") is None
        assert server.value == "mine"


def test_a_result_that_comes_as_a_notification_is_remembered():
    with record_show(modern=True) as (client, server):
        serve_tasks(server, True, lambda request: reads(request) and not is_replay(request))
        task_id = client.call("read_record", id="a")["taskId"]
        result = run(server, {"params": {"arguments": {}}})
        server.send(method="notifications/tasks", params={"taskId": task_id, "status": "completed", "result": result})
        assert client.receive()["params"]["result"] == result
        server.value = "theirs"
        assert "theirs" in client.refusal("write_record", id="a", value="mine")


@both_eras
def test_a_read_whose_result_the_client_never_fetched_clears_nothing(modern):
    with record_show(modern=modern) as (client, server):
        client.call("read_record", id="a")
        server.value = "theirs"
        serve_tasks(server, modern, lambda request: reads(request) and not is_replay(request))
        client.call("read_record", id="a")
        assert "theirs" in client.refusal("write_record", id="a", value="mine")


@both_eras
def test_a_write_that_runs_as_a_task_is_the_agents_own(modern):
    with record_show(modern=modern) as (client, server):
        serve_tasks(server, modern, lambda request: not reads(request))
        client.call("read_record", id="a")
        through_task(client, "write_record", id="a", value="one")
        through_task(client, "write_record", id="a", value="two")
        assert server.value == "two"


def test_a_cancelled_task_gives_up_its_locks():
    with record_show(modern=True) as (client, server):
        client.call("read_record", id="a")
        serve_tasks(server, True, lambda request: request["params"]["arguments"].get("value") == "never")
        server.answers["tasks/cancel"] = lambda _: {}
        client.ask("tasks/cancel", taskId=client.call("write_record", id="a", value="never")["taskId"])
        assert client.refusal("write_record", id="a", value="mine") is None


def test_a_write_whose_task_nobody_asks_about_gives_up_its_locks(monkeypatch):
    monkeypatch.setattr(open_calls, "UNASKED_SECONDS", 0)
    ended, tasks = threading.Event(), open_calls.OpenTasks()
    for task_id, read_only in (("read", True), ("write", False)):
        call = OpenCall(Admitted(lambda _: ended.set(), print), "a call", holds_locks=not read_only)
        tasks.add({"taskId": task_id, "pollIntervalMs": 0}, call)
    assert ended.wait(SECONDS)
    assert "write" not in tasks and "read" in tasks


def test_a_read_that_asked_the_person_is_remembered():
    with record_show(modern=True) as (client, server):
        asked = []
        server.answers["tools/call"] = lambda request: run(server, request) if asked else asked.append(1) or QUESTION
        assert client.call("read_record", id="a") == QUESTION
        client.ask("tools/call", name="read_record", arguments={"id": "a"}, inputResponses={"q": {"action": "accept"}})
        server.value = "theirs"
        assert "theirs" in client.refusal("write_record", id="a", value="mine")


def test_a_replay_that_is_put_off_is_sent_again_with_its_state():
    def call(request):
        if is_replay(request) and request["params"].get("requestState") != "later":
            return {"resultType": "input_required", "requestState": "later"}
        return run(server, request)

    with record_show(modern=True) as (client, server):
        server.answers["tools/call"] = call
        client.call("read_record", id="a")
        assert client.refusal("write_record", id="a", value="mine") is None


def test_a_replay_that_needs_a_person_names_the_rule_that_lets_the_write_through(tmp_path):
    def refusal(scope):
        with record_show("--scope", scope, modern=True) as (client, server):
            server.answers["tools/call"] = lambda request: QUESTION if is_replay(request) else run(server, request)
            client.call("read_record", id="a")
            return client.refusal("write_record", id="a", value="mine")

    assert "a rule for read_record with `replay = false`" in refusal("one")
    (tmp_path / "stateguard.toml").write_text('[[rule]]\nserver = "demo"\ntool = "read_record"\nreplay = false\n')
    assert refusal("two") is None


@pytest.mark.parametrize(("status", "advice"), [("working", "replay_timeout"), ("input_required", "replay = false")])
def test_a_replay_whose_task_does_not_end_is_cancelled_and_names_the_setting(status, advice):
    cancelled = threading.Event()

    def ask(method, params, timeout):
        if method == "tasks/cancel":
            cancelled.set()
        return {"result": {"resultType": "task", "taskId": "1", "status": status}}

    with pytest.raises(Unverifiable, match=advice):
        final_response(ask, "tools/call", {"name": "report"}, 0.1)
    assert cancelled.wait(SECONDS)
