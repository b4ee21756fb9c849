"""Play a recorded conversation through the guard, whose replays are answered from the recording."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

from benchmarks.field import seam
from benchmarks.field.agent import Reply
from benchmarks.field.flows import Kind
from benchmarks.field.recordings import key_of
from stateguard import Refusal, Unverifiable


@dataclass
class PlayedCall:
    params: dict
    reply: str = ""
    refusal: str = ""
    note: str = ""
    #: For each replay: "before" or "after", its key, and its text if that differs from the last answer to that read.
    replays: list = field(default_factory=list)


@dataclass
class Result:
    name: str
    kind: str
    calls: list = field(default_factory=list)
    #: For a stale flow, whether its write was refused; for another, whether any call was.
    refused: bool = False
    #: For each refusal, whether the reads that it named cleared it.
    cleared: list = field(default_factory=list)
    #: Why the recording cannot settle this flow, if it cannot.
    needs_live: str = ""


def play_back(conversation, settings):
    """A result for each flow. Calls that belong to no flow are played too, since the guard remembers them."""
    player, steps = _Player(conversation, settings), conversation["steps"]
    results, played = [], 0
    with mock.patch("time.time", player.now):
        for flow in conversation["flows"]:
            first, end = flow["steps"]
            player.play(steps[played:first], Result("", Kind.QUIET))
            results.append(player.play(steps[first:end], Result(flow["name"], flow["kind"])))
            played = end
    return results


class _Player:
    #: The guard's clock never goes back, so each conversation is moved to after the last.
    _clock = time.time()

    def __init__(self, conversation, settings):
        self._offset = _Player._clock - conversation["steps"][0]["arrived"]
        self._guard = seam.Guard(conversation["server"], settings, "enforce", self._audit)
        self._lock = threading.Lock()
        #: The flow and the step being played, how many samples each read has used in it, and each read's last answer.
        self._result, self._step, self._used, self._latest = None, None, Counter(), {}

    def now(self):
        """Stands in for `time.time`, so that the guard sees the recorded time between two answers."""
        _Player._clock += 1e-5
        return _Player._clock

    def play(self, steps, result):
        self._result = result
        for step in steps:
            self._step, self._used = step, Counter()
            self._reach(step["arrived"])
            refusal = self._call(step["params"], lambda step=step: step["answer"])
            if refusal:
                result.cleared.append(self._follow_advice(refusal))
            result.refused = bool(refusal) or (result.refused and result.kind != Kind.STALE)
        if result.kind == Kind.STALE and not result.refused and self._rests_on_a_file(steps):
            result.needs_live = result.needs_live or "no read shows its local file"
        return result

    def _follow_advice(self, refusal):
        for tool, arguments in Reply(refusal, failed=True).named_reads():
            params = {"name": tool, "arguments": arguments}
            if (key := key_of("tools/call", params)) in self._step["before"]:
                self._call(params, lambda key=key: self._sample("before", key))
            else:
                self._result.needs_live = f"the named read {key[:120]} was not recorded"
        return not self._call(self._step["params"], lambda: self._step["answer"])

    def _call(self, params, answer):
        """Make a call through the guard. Returns the text of its refusal, if there is one."""
        call, side = PlayedCall(params), "before"
        self._result.calls.append(call)
        try:
            admitted = self._guard.begin(params, lambda method, read, _: self._replay(call, side, key_of(method, read)))
        except Refusal as refusal:
            call.refusal = str(refusal)
            return call.refusal
        moment, response = answer()
        self._reach(moment)
        self._latest[key_of("tools/call", params)], side = response, "after"
        if admitted:
            admitted.finish(response)
            response = admitted.amended(response)
        call.reply, _, note = _text_of(response).partition("stateguard note")
        call.note = note and f"stateguard note{note}"
        return ""

    def _replay(self, call, side, key):
        with self._lock:
            if key not in self._step[side]:
                self._result.needs_live = f"{key[:120]} was not recorded {side} {call.params['name']}"
                raise Unverifiable("it was not recorded")
            moment, response = self._sample(side, key)
            self._reach(moment)
            call.replays.append((side, key, None if response == self._latest.get(key) else _text_of(response)))
            self._latest[key] = response
            return response

    def _sample(self, side, key):
        """The next sample of a read in this step. The last one stands for all that would follow."""
        samples = self._step[side][key]
        self._used[side, key] += 1
        return samples[min(self._used[side, key], len(samples)) - 1]

    def _reach(self, moment):
        _Player._clock = max(_Player._clock, moment + self._offset)

    def _audit(self, event):
        if self._result and any(str(uri).startswith("file:") for uri in [event.get("uri"), *event.get("uris", ())]):
            self._result.needs_live = "the guard looks at local files"

    @staticmethod
    def _rests_on_a_file(steps):
        """Whether a flow names a local file, while no read that it repeats has changed by the time of its write."""
        seen = {}
        for step in steps[:-1]:
            seen |= {key: samples[-1][1] for key, samples in step["after"].items()}
            seen[key_of("tools/call", step["params"])] = step["answer"][1]
        before = steps[-1]["before"]
        has_changed = any(before[key][0][1] != response for key, response in seen.items() if key in before)
        return any(step["names_a_file"] for step in steps) and not has_changed


def _text_of(response):
    if "error" in response:
        return f"error: {response['error'].get('message')}"
    return "\n".join(block.get("text", "") for block in response["result"].get("content", []))
