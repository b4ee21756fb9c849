"""The watcher keeps what is saved during a prompt or a command, and its failures never pass for "unchanged"."""

import json
import os
import select
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stateguard.adapter import Copies
from stateguard_adapters.hooks import client, watcher
from stateguard_adapters.workspace.files.times import CLOCK_TICK
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.scan import Scan
from stateguard_adapters.workspace.watching.watchdog_watcher import WatchdogWatcher
from tests.support import agent_scenarios as scenarios
from tests.support.agent_steps import do, passes, saving_during
from tests.support.programs import program
from tests.support.repositories import LOST, command, losses, repository, restore, state
from tests.support.workspace_cases import APP, Case, set_up

SAVED = APP + "saved_meanwhile = 1\n"
OVERWRITE = "perl -e 'truncate q(ap).q(p.py), 0'"


@pytest.fixture
def app(codex):
    codex.use_watcher()
    set_up(codex, Case("true", ""))
    return codex.folder / "app.py"


def pid(agent):
    return json.loads(agent.ask_watcher("status")[1])["pid"]


def wait_for_end(process):
    handle = os.pidfd_open(process)
    return lambda: select.select([handle], [], [], 60)[0] and not os.close(handle)


@pytest.mark.parametrize("watched", [True, False], ids=["watched", "control"])
@pytest.mark.parametrize("moment", ["prompt", "command"])
def test_what_is_saved_during_a_prompt_or_a_command_survives_it(codex, moment, watched):
    if watched:
        codex.use_watcher()
    repository(codex.folder, {"app.py": APP})  # so the hook of that very command starts the watcher
    file = codex.folder / "app.py"
    if moment == "prompt":
        codex.on_approval = lambda arguments: (file.write_text(SAVED), codex.ask_watcher("status"))
        result = do(codex, "git checkout -- .")
    else:
        result = saving_during(codex, "sh ../tmp/pause.sh; git checkout -- .", lambda: file.write_text(SAVED))
    assert file.read_text() == APP and (LOST in result) == watched
    if watched:
        restore(codex, "app.py")
        assert file.read_text() == SAVED


@pytest.mark.parametrize("name", ["lib/new/idea.md", "../tmp/outside.md"])
def test_so_does_a_file_in_a_new_folder_and_a_target_outside_the_project(codex, app, name):
    def save():
        (file := codex.folder / name).parent.mkdir(exist_ok=True)
        (draft := file.with_name("draft")).write_text("an idea\n")
        draft.rename(file)

    assert LOST in saving_during(codex, f"sh ../tmp/pause.sh; rm {name}", save)
    restore(codex, name)
    assert (codex.folder / name).read_text() == "an idea\n"


def test_a_folder_that_is_moved_has_not_lost_its_files_although_they_keep_their_old_times(codex, app):
    (notes := codex.folder / "data/notes.md").parent.mkdir()
    notes.write_text("an idea\n")
    while time.time() < notes.stat().st_ctime + 2 * CLOCK_TICK:
        passes(codex, "true")
    assert LOST not in saving_during(codex, "mv data moved; sh ../tmp/pause.sh", lambda: codex.ask_watcher("status"))
    assert command(codex, "undo", "--yes")[0] == 0
    assert notes.read_text() == "an idea\n" and not (codex.folder / "moved/notes.md").exists()


def test_a_virtual_environment_that_is_made_while_it_watches_is_nobodys_work(codex, app):
    (codex.folder / "env/lib").mkdir(parents=True)
    for name in ("pyvenv.cfg", "lib/package.py"):
        (codex.folder / "env" / name).write_text("made = 1\n")
    codex.ask_watcher("status")
    assert not do(codex, "rm -rf env").count("stateguard") and not (codex.folder / "env").exists()


def test_a_save_is_told_when_the_command_then_moves_another_file_over_it(codex, app):
    assert LOST in saving_during(codex, "sh ../tmp/pause.sh; mv README.md app.py", lambda: app.write_text(SAVED))
    restore(codex, "app.py")
    assert app.read_text() == SAVED


def test_a_save_is_told_when_the_command_then_stashes_it_and_drops_the_stash(codex, app):
    assert LOST in saving_during(
        codex, "sh ../tmp/pause.sh; git stash -q; git stash drop", lambda: app.write_text(SAVED)
    )
    restore(codex, "app.py")
    assert app.read_text() == SAVED


def test_a_version_that_git_only_passes_through_is_no_loss(codex, app):
    branch = "git switch -qc side; seq 100 130 > app.py; git commit -qam Side; git switch -q -"
    passes(codex, branch)
    visit = "git checkout side -- app.py; sh ../tmp/pause.sh; git reset -q --hard"
    assert LOST not in saving_during(codex, visit, lambda: None)
    visit = "git switch -q --detach; seq 200 230 > app.py; git commit -qam Try; sh ../tmp/pause.sh; git switch -q -"
    assert LOST not in saving_during(codex, visit, lambda: None)


def test_the_scratch_file_of_an_edit_in_place_does_not_make_the_edit_someone_elses(codex, app):
    def edit_as_sed_does():
        (scratch := app.with_name("sedAb12")).write_text(APP.replace("100", "200"))
        codex.ask_watcher("status")
        scratch.rename(app)

    saving_during(codex, "sh ../tmp/pause.sh; sed -i s/100/200/ app.py", edit_as_sed_does)
    passes(codex, "git stash -q", "git stash drop -q")


def test_the_sessions_go_the_same_way_through_it(claude):
    claude.use_watcher()
    claude.play(scenarios.in_sequence([*scenarios.RACES, *scenarios.GUARDED])(claude))
    (claude.folder / "stateguard.lock").unlink()
    assert "Watcher: running" in command(claude, "status")[1]


def test_after_it_is_killed_the_next_hook_misses_nothing_and_starts_another(codex, app):
    ended = wait_for_end(first := pid(codex))
    os.kill(first, signal.SIGKILL)
    assert ended()
    for path in (folder := state(codex) / "watcher", folder / "socket"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    app.write_text(SAVED)
    assert LOST in do(codex, OVERWRITE) and pid(codex) != first


def test_while_it_is_stopped_hooks_do_their_own_work(codex, app):
    os.kill(stopped := pid(codex), signal.SIGSTOP)
    try:
        app.write_text(SAVED)
        assert LOST in do(codex, OVERWRITE)
    finally:
        os.kill(stopped, signal.SIGCONT)
    assert "stateguard" not in do(codex, "ls") and len(losses(codex)) == 1


def test_a_change_whose_event_is_lost_in_a_flood_is_still_found(codex, app):
    passes(codex, "ls", "ls")
    os.kill(stopped := pid(codex), signal.SIGSTOP)
    try:
        for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 10):
            os.utime(codex.folder / ("README.md", "Makefile")[number % 2])
        app.write_text(SAVED)
    finally:
        os.kill(stopped, signal.SIGCONT)
    assert LOST in do(codex, OVERWRITE)


def test_a_write_through_a_hard_link_outside_is_found_for_a_file_on_the_list(codex, app):
    passes(codex, "cat app.py", "ls")
    os.link(app, alias := codex.folder / "../tmp/alias")
    passes(codex, "ls")
    alias.write_text(SAVED)
    assert LOST in do(codex, OVERWRITE)


def test_a_process_in_a_sandbox_is_not_served(codex, app):
    ask = "from stateguard_adapters.hooks import client; print(client.ask('status'))"
    python = [sys.executable, "-c", ask]
    assert "pid" in codex.execute(python)[1]
    assert codex.execute([program("bwrap"), "--bind", "/", "/", "--dev", "/dev", *python])[1] == "None\n"


def test_it_ends_when_its_state_folder_is_deleted(codex, app):
    ended = wait_for_end(pid(codex))
    subprocess.run(["rm", "-r", state(codex)], check=True)
    app.touch()
    assert ended()


def test_it_ends_when_it_is_idle(monkeypatch):
    monkeypatch.setattr(watcher, "IDLE_SECONDS", 0)
    with socket.socket(socket.AF_UNIX) as listener:
        assert watcher.Server(listener).run() is None and client.ask("status") is None


def test_status_says_when_there_is_none(codex):
    assert "Watcher: off, as STATEGUARD_WATCHER is 0" in command(codex, "status")[1]


def test_on_other_systems_saves_are_kept_through_watchdog_and_nothing_counts_as_unchanged(tmp_path):
    repository(tmp_path, {"app.py": APP})
    observer, history = WatchdogWatcher(), History()
    with history:
        Scan(history, Copies(), observer).check_projects([str(tmp_path)])
    (tmp_path / "app.py").write_text(SAVED)
    while not observer.has_saves:
        assert select.select([observer.fd], [], [], 60)[0]
        observer.receive()
    with history:
        Scan(history, Copies()).check_saves(observer.take_saves())
    observer.close()
    assert Copies().read(history.entry(str(tmp_path / "app.py")).version.digest) == SAVED.encode()
    assert observer.take_changed(str(tmp_path)) is None
    history.close()
