"""A conversation in a framework that waits for an approval in a callback, where the others pause and return."""

import contextvars
import queue
import threading

from tests.support.frameworks.script import Chat


class BlockingChat(Chat):
    """`converse` runs on a thread, so that a test can act while `ask` waits."""

    lacks = frozenset({"resuming in another process", "approval as a part of a tool"})

    def __init__(self, *args, **options):
        self._stops, self._answers = queue.SimpleQueue(), queue.SimpleQueue()
        super().__init__(*args, **options)

    def ask(self):
        self._stops.put("paused")
        return self._answers.get()

    def close(self):
        self.steps.clear()
        while self.paused:
            self.resume(approve=False)

    def _play(self, steps, decision):
        self.steps.extend(steps)
        earlier = set(self.replies)
        if decision:
            assert self.paused, list(self.replies.values())[-3:]
            self._answers.put(decision)
        else:
            threading.Thread(target=contextvars.copy_context().run, args=(self._converse,), daemon=True).start()
        stop = self._stops.get()
        self.paused = stop == "paused"
        if isinstance(stop, BaseException):
            raise stop
        return [text for name, text in self.replies.items() if name not in earlier]

    def _converse(self):
        try:
            self.converse()
            self._stops.put("ended")
        except BaseException as error:
            self._stops.put(error)
