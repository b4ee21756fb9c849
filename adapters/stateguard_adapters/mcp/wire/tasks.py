"""Requests whose result comes later: as that of a task, or after another round. Both protocol eras have their form."""

from __future__ import annotations

import contextlib
import time

from stateguard import Unverifiable
from stateguard.adapter import submit, visible
from stateguard_adapters.mcp.wire.messages import Ask, Json, inside

_USUAL_POLL_SECONDS = 0.25
_SHORTEST_POLL_SECONDS = 0.02
_CANCEL_SECONDS = 5.0


def task_of(response: Json) -> Json | None:
    """The task that a response gives in place of a result."""
    result = response.get("result")
    if not isinstance(result, dict):
        return None
    task = result if result.get("resultType") == "task" else None if result.get("content") else result.get("task")
    return task if isinstance(task, dict) and isinstance(task.get("taskId"), str) else None


def outcome_of(task: Json) -> Json | None:
    """The response that an ended task holds. In the handshake era it holds none, and `tasks/result` gives it."""
    part = {"completed": "result", "failed": "error"}.get(str(task.get("status")), "")
    return {part: task[part]} if part and isinstance(task.get(part), dict) else None


def poll_seconds(task: Json) -> float:
    """How long the server wants a client to wait before it asks about the task again."""
    wanted = task.get("pollIntervalMs", task.get("pollInterval"))
    if isinstance(wanted, int | float) and 0 <= wanted < 1e9:
        return max(wanted / 1000, _SHORTEST_POLL_SECONDS)
    return _USUAL_POLL_SECONDS


def final_response(ask: Ask, method: str, params: Json, timeout: float, tool: Json | None = None) -> Json:
    """Ask, and follow the server to the result. `tool` is the definition of the tool that is called, if one is.

    Raises `Unverifiable`, with the setting that gets round it, if the result needs a person or comes too late.
    """
    name, deadline = visible(str(params.get("name", method))[:200]), time.monotonic() + timeout
    if inside(tool, "execution", "taskSupport") == "required":
        params = {**params, "task": {}}
    response, pause = ask(method, params, timeout), 0.0
    while inside(response, "result", "resultType") == "input_required":
        if (result := response["result"]).get("inputRequests") or "requestState" not in result:
            raise _needs_input(name)
        if time.monotonic() + pause >= deadline:
            raise _too_slow(name, timeout)
        time.sleep(pause)
        pause = max(2 * pause, _SHORTEST_POLL_SECONDS)
        response = ask(method, {**params, "requestState": result["requestState"]}, deadline - time.monotonic())
    if (task := task_of(response)) is None:
        return response
    address = {"taskId": task["taskId"]}
    task = _ended(ask, task, name, deadline, timeout)
    if response["result"].get("resultType") != "task":
        return ask("tasks/result", address, deadline - time.monotonic())
    if outcome := outcome_of(task) or outcome_of(_status(ask, address, deadline, name)):
        return outcome
    raise Unverifiable(f"the task of {name} ended without a result")


def _ended(ask: Ask, task: Json, name: str, deadline: float, timeout: float) -> Json:
    """Poll a task until it has completed or failed, and return its last status."""
    address = {"taskId": task["taskId"]}
    while (status := task.get("status")) not in ("completed", "failed"):
        if status == "cancelled":
            raise Unverifiable(f"the server cancelled the task of {name}")
        left = deadline - time.monotonic()
        if status == "input_required" or left <= 2 * _SHORTEST_POLL_SECONDS:
            submit(_cancel, ask, address)
            raise _needs_input(name) if status == "input_required" else _too_slow(name, timeout)
        time.sleep(min(poll_seconds(task), left / 2))
        task = _status(ask, address, deadline, name)
    return task


def _status(ask: Ask, address: Json, deadline: float, name: str) -> Json:
    if not isinstance(task := ask("tasks/get", address, deadline - time.monotonic()).get("result"), dict):
        raise Unverifiable(f"the server has lost the task of {name}")
    return task


def _cancel(ask: Ask, address: Json) -> None:
    with contextlib.suppress(Unverifiable):
        ask("tasks/cancel", address, _CANCEL_SECONDS)


def _needs_input(name: str) -> Unverifiable:
    return Unverifiable(
        f"{name} asks for input, which only the agent's own call can get. Ask the user to add a rule for {name} "
        "with `replay = false` to stateguard.toml, so that no write depends on it",
        code="needs_input",
    )


def _too_slow(name: str, timeout: float) -> Unverifiable:
    return Unverifiable(
        f"{name} was still at work after {timeout:.3g} s. Ask the user to raise `replay_timeout` for this server in "
        "stateguard.toml"
    )
