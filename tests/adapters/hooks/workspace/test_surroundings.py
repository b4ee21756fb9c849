"""Work is kept, and no loss is made up, in projects and with programs that are less usual."""

import random
import sqlite3
import sys

from tests.support.agent_steps import TEN, do
from tests.support.repositories import LOST, restore, state


def stored(agent):
    return [path for path in state(agent).rglob("*") if path.is_file()]


def test_outside_git_a_script_that_overwrites_an_unread_file_is_told(codex):
    (plan := codex.folder / "plan.md").write_text(TEN)
    assert LOST in do(codex, """perl -e 'open F, ">", "pl" . "an.md"; print F "new\\n"'""")
    restore(codex, "plan.md")
    assert plan.read_text() == TEN


def test_a_formatter_that_changes_quotes_and_numbers_destroys_nothing(codex, app):
    app(codex)
    (tools := codex.folder.parent / "tools").mkdir()
    (tools / "prettier").write_text('#!/bin/sh\nsed -i "s/\'/\\"/g; s/\\$/;/; s/[.]50/0.5/" *.js\n')
    (tools / "prettier").chmod(0o755)
    codex.environment["PATH"] += f":{tools}"
    (script := codex.folder / "theirs.js").write_text("const half = x => 'EUR ' + x * .50\n")
    assert LOST not in do(codex, "prettier --write .")
    assert script.read_text() == 'const half = x => "EUR " + x * 0.5;\n'


def test_an_insert_into_an_untracked_database_destroys_nothing(codex, app):
    app(codex)
    database = sqlite3.connect(codex.folder / "shop.db")
    database.executescript("CREATE TABLE orders (name); INSERT INTO orders VALUES ('tea')")
    insert = "import sqlite3; sqlite3.connect('shop.db').executescript('INSERT INTO orders VALUES (7)')"
    assert LOST not in do(codex, f'{sys.executable} -c "{insert}"')
    assert database.execute("SELECT count(*) FROM orders").fetchone() == (2,)


def test_small_writes_to_a_large_file_do_not_each_cost_a_copy(codex, app):
    app(codex)
    (codex.folder / "big.bin").write_bytes(random.Random(1).randbytes(4 << 20))
    for _ in range(8):
        do(codex, """perl -e 'open F, ">>", "big.bin"; print F "more"'""")
    assert 4 << 20 < sum(path.stat().st_size for path in stored(codex)) < 8 << 20


def test_a_token_in_a_command_is_not_kept_with_its_loss(codex, edited):
    edited(codex)
    assert LOST in do(codex, "TOKEN=abcd1234efgh perl -e 'unlink <*.py>'")
    assert not any(b"abcd1234efgh" in path.read_bytes() for path in stored(codex))


def test_a_person_who_revises_their_own_line_while_make_runs_loses_nothing(codex, edited):
    file = edited(codex)
    (codex.folder / "Makefile").write_text("build:\n\t@true\n")
    codex.on_finish = lambda: file.write_text(file.read_text().replace("True", "False"))
    assert LOST not in do(codex, "make build")
