"""Protect the work that exists nowhere else from an agent's calls. Both the hooks and the frameworks use this.

Each package stands only on those below it:

```text
recovery    `restore` and `undo`
guarding    the steps around one call; start with `guarding/workspace.py`
authors     who made a change, and whose work is in a version
history     each version and each change; `history/model.py` has the rows
watching    which files have been saved
shell       what a command will do
plans       what any call will do
files       questions about one file or one repository
```

Some words mean the same everywhere. A *project* is a repository or a working folder, and `top` is the real path of its
top folder. *Work* is lines that no commit has. `known` holds the real paths of the files in an agent's ledger.
"""
