import os
import signal
import subprocess
from pathlib import Path

import pytest

from stateguard.adapter import AuditLog
from tests.support.programs import STATEGUARD, program, stateguard

#: With a footprint, stateguard stays as the command's parent. Without, the command takes its place.
BOTH_WAYS = pytest.mark.parametrize("options", [[], ["--footprint", "."]], ids=["replaced", "parent"])
PLATFORMS = pytest.mark.parametrize("portable", ["0", "1"], ids=["linux", "portable"])


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    Path("src/a.py").write_text("one\n")
    Path("src/job.sh").write_text("#!/bin/sh\necho one\n")
    Path("src/job.sh").chmod(0o755)


def check(*arguments):
    assert stateguard("check", "-o", "t.json", *arguments or ["src/job.sh"]).returncode == 0


def shell(script, *options, **more):
    return stateguard("run", *options, "t.json", "--", "sh", "-c", script, **more)


def test_a_script_changed_after_approval_is_refused_by_name_before_it_runs():
    check()
    assert stateguard("run", "t.json", "--", "src/job.sh").stdout == "one\n"
    Path("src/job.sh").write_text("#!/bin/sh\necho two\n")
    done = stateguard("run", "t.json", "--", "src/job.sh")
    assert (done.returncode, done.stdout) == (125, "")
    assert "job.sh: changed" in done.stderr and "+echo two" in done.stderr
    assert subprocess.check_output(["src/job.sh"]) == b"two\n"


@BOTH_WAYS
def test_input_output_and_status_pass_through(options):
    check()
    done = shell("cat; yes | head -1; echo error >&2; exit 42", *options, input="typed\n")
    assert (done.returncode, done.stdout, done.stderr) == (42, "typed\ny\n", "error\n")
    assert shell("kill -TERM $$", *options).returncode == -signal.SIGTERM
    assert [stateguard("run", *options, "t.json", "--", name).returncode for name in ("./none", "src/a.py")] == [
        127,
        126,
    ]


@BOTH_WAYS
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_command(options, number):
    check()
    script = f"trap 'exit 9' {int(number)}; echo ready; for i in $(seq 1200); do sleep 0.05; done"
    command = [STATEGUARD, "run", *options, "t.json", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as running:
        assert running.stdout.readline() == b"ready\n"
        running.send_signal(number)
        assert running.wait(120) == 9


@BOTH_WAYS
def test_a_command_can_guard_the_same_files_itself(options):
    check()
    assert (
        stateguard("run", *options, "t.json", "--", STATEGUARD, "run", "t.json", "--", "src/job.sh").stdout == "one\n"
    )


def test_a_bound_ticket_allows_one_run_of_its_command_in_its_folder():
    check("src/job.sh", "--", "echo", "approved")
    for done in (
        stateguard("run", "t.json", "--", "echo", "other"),
        stateguard("run", "../t.json", "--", "echo", "approved", cwd="src"),
    ):
        assert (done.returncode, done.stdout) == (125, "") and "another action" in done.stderr
    assert stateguard("run", "t.json", "--", "echo", "approved").stdout == "approved\n"
    again = stateguard("run", "t.json", "--", "echo", "approved")
    assert again.returncode == 125 and "used already" in again.stderr


@PLATFORMS
@pytest.mark.parametrize(
    ("checked", "command"), [("src/job.sh", ["bash", "-e", "src/job.sh"]), ("src", ["src/job.sh"])]
)
def test_sealed_runs_the_verified_bytes_though_the_script_is_edited_as_it_runs(monkeypatch, portable, checked, command):
    monkeypatch.setenv("STATEGUARD_PORTABLE", portable)
    outputs = []
    for options in (["--no-sealed"], ["--sealed"]):
        Path("src/job.sh").write_text("#!/bin/bash\n/bin/echo 'echo injected' >> src/job.sh\necho $1\n")
        check(checked)
        outputs.append(stateguard("run", *options, "t.json", "--", *command, "word").stdout)
    assert outputs == ["word\ninjected\n", "word\n"]


@pytest.mark.parametrize(
    "command", [["rm", "src/job.sh"], ["sh", "src/a.py", "src/job.sh"], ["sh", "-c", "src/job.sh"]]
)
def test_sealed_never_falls_back_to_running_by_path(command):
    check()
    done = stateguard("run", "--sealed", "t.json", "--", *command)
    assert (done.returncode, done.stdout) == (2, "") and "not part of the ticket" in done.stderr
    assert os.path.exists("src/job.sh")


@PLATFORMS
def test_a_footprint_lists_all_that_changed_outside_the_scope_and_fails(monkeypatch, portable):
    monkeypatch.setenv("STATEGUARD_PORTABLE", portable)
    check()
    script = "mkdir -p out/x empty; touch out/x/a.txt out/b.bin; rm src/a.py; echo more >> src/job.sh"
    done = shell(script, "--footprint", ".", "--allow", "out/**/*.txt")
    listed = [line.removeprefix(os.getcwd()) for line in done.stderr.splitlines() if line.startswith("/")]
    assert done.returncode == 125 and "exit status 0" in done.stderr
    assert listed == ["/empty: added", "/out: added", "/out/b.bin: added", "/src/a.py: removed", "/src/job.sh: changed"]
    assert list(AuditLog().events())[-1]["code"] == "footprint"


def test_a_footprint_passes_allowed_changes_with_their_folders_and_temporary_files():
    check()
    script = "mkdir -p out/x; touch out/x/a.txt src/job.sh; sed -i s/one/two/ src/a.py; exit 3"
    done = shell(script, "--footprint", ".", "--allow", "out/**/*.txt", "--allow", "*.py")
    assert done.returncode == 3 and "made and removed again" in done.stderr


def test_a_store_in_the_folder_is_no_change_to_a_ticket_or_a_footprint():
    store = ["--store", "sqlite:///state.db"]
    check(*store, ".", "--", "true")
    done = stateguard("run", *store, "--footprint", ".", "t.json", "--", "true")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_command_runs_with_its_output_closed():
    check()
    assert subprocess.run(["sh", "-c", '"$0" run t.json -- sh -c "exit 7" >&- 2>&-', STATEGUARD]).returncode == 7


@PLATFORMS
def test_a_footprint_reports_a_file_that_was_changed_and_restored(monkeypatch, portable):
    monkeypatch.setenv("STATEGUARD_PORTABLE", portable)
    check()
    done = shell("echo cheat > src/a.py; echo one > src/a.py", "--footprint", "src")
    assert done.returncode == 125 and "a.py: reverted" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["t.json"], "after --"),
        (["t.json", "--", ""], "after --"),
        (["--allow", "*", "t.json", "--", "true"], "needs --footprint"),
        (["--footprint", "none", "t.json", "--", "true"], "not a folder"),
    ],
)
def test_bad_usage_is_status_2(arguments, cause):
    check()
    done = stateguard("run", *arguments)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("shell", ["bash", "dash"])
@pytest.mark.parametrize(("options", "printed"), [([], "approved"), (["--no-sealed"], "swapped!")])
def test_by_default_a_script_that_is_edited_while_it_runs_stays_as_approved(shell, options, printed):
    start = f"#!{program(shell)}\necho ready; read go\n{'#' * 20_000}\n"
    Path("src/job.sh").write_text(start + 'echo approved "$(basename "$0")"\n')
    check()
    command = [STATEGUARD, "run", *options, "t.json", "--", "src/job.sh"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "ready\n"
        Path("src/job.sh").write_text(start + 'echo swapped! "$(basename "$0")"\n')
        assert child.communicate("go\n")[0] == f"{printed} job.sh\n"


def test_by_default_a_script_that_would_see_the_copys_path_runs_from_its_own():
    Path("src/job.pl").write_text("print $0")
    check("src")
    assert stateguard("run", "t.json", "--", program("perl"), "src/job.pl").stdout == "src/job.pl"


def test_by_default_a_link_out_of_a_checked_folder_still_runs():
    Path("outside.sh").write_text("echo outside")
    Path("src/link.sh").symlink_to("../outside.sh")
    check("src")
    assert stateguard("run", "t.json", "--", "bash", "src/link.sh").stdout == "outside\n"


def test_a_sealed_bash_script_has_the_call_stack_that_it_has_by_path():
    log = 'log() { echo "${FUNCNAME[1]} ${BASH_SOURCE[1]##*/}:${BASH_LINENO[0]}"; }'
    Path("src/job.sh").write_text(f"set -u\n{log}\nlog\n")
    check()
    for options in ([], ["--no-sealed"]):
        assert stateguard("run", *options, "t.json", "--", "bash", "src/job.sh").stdout == "main job.sh:3\n"
