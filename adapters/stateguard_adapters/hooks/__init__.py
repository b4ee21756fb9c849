"""Guard coding agents through their hooks. Each hook is a new process, so what it imports is kept small.

`client` hands a hook's input to the `watcher` if one runs, and otherwise to `answer`. That reads it in the dialect of
one of the `agents`, and `flow` does the work. `installing` puts the hook into an agent's settings.
"""
