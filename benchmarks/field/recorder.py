"""Stands where the proxy would, lets every call through, and logs what any judge could ask the server.

    python recorder.py proxy [FLAGS] -- SERVER...

The flags are ignored. It appends to the file `recording.jsonl` in the home folder, one line for each call, and serves
a client that makes one request at a time.
"""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

if not __package__:  # started by its path, from a flow's own folder
    sys.path[0] = str(Path(__file__).resolve().parents[2])

from benchmarks.field import seam
from benchmarks.field.recordings import LOG_NAME, key_of

#: How often a read is made before a write if its first two answers differ: enough for a refusal, a read and a retry.
SAMPLES_OF_A_MOVING_READ = 7


class Server:
    """The server's process. Requests that it sends to the client are turned down."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids, self._turn = itertools.count(1), threading.Lock()

    def send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, params):
        """The response, without its id."""
        with self._turn:
            number = next(self._ids)
            self.send({"id": number, "method": method, "params": params})
            for line in self.process.stdout:
                message = json.loads(line) if line.startswith(b"{") else {}  # some servers print a banner
                if "id" in message and "method" in message:
                    self.send({"id": message["id"], "error": {"code": -32601, "message": "not offered"}})
                elif message.pop("id", None) == number:
                    return message
        sys.exit("the server has ended")

    def sample(self, method, params):
        """The response to a request, after the time at which it came."""
        response = self.request(method, params)
        return [time.time(), response]


class Recorder:
    """Logs each call with the answers that the reads so far gave just before it and just after it."""

    def __init__(self, server, about):
        self._server, self._may_repeat = server, seam.repeat_test(about)
        # Each has a name of its own, or it would wait for the other's locks.
        variants = {"defaults": {}, "bare": seam.WITHOUT_PRESETS}
        self._guards = [
            seam.Guard(about, settings, "observe", lambda event: None, name) for name, settings in variants.items()
        ]
        #: By key, the method and params of each read that the agent or a guard has made.
        self._reads = {}
        #: By key, the samples of this side of the present call.
        self._samples = {}
        _log({"server": about})

    def call(self, params):
        arrived, is_read = time.time(), self._may_repeat(params)
        self._samples = before = {} if is_read else self._sample_before()
        admitted = [guard.begin(params, self._ask) for guard in self._guards]
        answer = self._server.sample("tools/call", params)
        self._samples = after = {} if is_read else {key: [self._server.sample(*read)] for key, read in self._each()}
        for call in filter(None, admitted):
            call.finish(answer[1])
        if is_read:
            self._reads[key_of("tools/call", params)] = "tools/call", params
        step = {"params": params, "arrived": arrived, "answer": answer, "before": before, "after": after}
        _log({"step": {**step, "names_a_file": _names_a_file(params)}})
        return answer[1]

    def _each(self):
        return list(self._reads.items())

    def _sample_before(self):
        samples = {key: [self._server.sample(*read), self._server.sample(*read)] for key, read in self._each()}
        for key, taken in samples.items():
            while taken[0][1] != taken[1][1] and len(taken) < SAMPLES_OF_A_MOVING_READ:
                taken.append(self._server.sample(*self._reads[key]))
        return samples

    def _ask(self, method, params, timeout):
        """A guard's request. One that is new, such as its read of a thing just created, is repeated from now on."""
        key = key_of(method, params)
        if key not in self._samples:
            self._samples[key] = [self._server.sample(method, params)]
            self._reads[key] = method, params
        return self._samples[key][0][1]


def _names_a_file(params):
    return any(isinstance(value, str) and os.path.isfile(value) for value in params.get("arguments", {}).values())


def _log(entry):
    with (Path.home() / LOG_NAME).open("a") as log:
        log.write(json.dumps(entry) + "\n")


def main():
    command = sys.argv[sys.argv.index("--") + 1 :]
    server, about, recorder = Server(command), {"command": command, "tools": {}, "info": {}}, None
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" not in message:
            server.send(message)
            continue
        if message["method"] == "tools/call":
            recorder = recorder or Recorder(server, about)
            response = recorder.call(message["params"])
        else:
            response = server.request(message["method"], message.get("params", {}))
            result = response.get("result", {})
            about["info"] = result.get("serverInfo", about["info"])
            about["tools"] |= {tool["name"]: tool for tool in result.get("tools", ())}
        print(json.dumps({**response, "id": message["id"]}), flush=True)
    server.process.stdin.close()
    server.process.terminate()


if __name__ == "__main__":
    main()
