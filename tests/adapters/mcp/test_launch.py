"""The command line and the entry script are pinned; data files and secrets are not."""

import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard_adapters.masking import masked
from stateguard_adapters.mcp.pins.launch import observe_launch
from stateguard_adapters.mcp.pins.program import find_program
from tests.support.mcp_wire import proxied
from tests.support.programs import posix_only, stateguard


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def use(command, *flags, name="demo"):
    with proxied(command, *flags, name=name) as client:
        assert client.refusal("list_records") is None


def start(command, *flags):
    return stateguard("proxy", *flags, "--", *command)


@posix_only("sh")
def test_a_swapped_command_is_refused_before_it_runs_until_it_is_approved(scripted_server):
    use(scripted_server.command)
    swapped = ["sh", "-c", 'touch swapped; exec "$@"', "sh", *scripted_server.command]
    done = start(swapped, "--name", "demo")
    assert (done.returncode, done.stdout) == (1, "") and "touch swapped" in done.stderr
    assert "touch swapped" in stateguard("diff").stdout
    assert not Path("swapped").exists()
    assert stateguard("approve", "demo", "launch", "--yes").returncode == 0
    use(swapped)
    assert Path("swapped").exists()


def test_an_edited_script_is_refused_with_its_diff_and_diff_does_not_run_it(scripted_server):
    use(scripted_server.command, name=None)
    script = Path(scripted_server.command[1])
    script.write_text("open('ran', 'w')\n" + script.read_text())
    assert "+open('ran', 'w')" in start(scripted_server.command).stderr
    done = stateguard("diff")
    assert done.returncode == 1 and "+open('ran', 'w')" in done.stdout
    assert not Path("ran").exists()


def test_without_a_name_an_edited_command_is_still_a_change(scripted_server):
    python, script = scripted_server.command
    use([python, script], name=None)
    Path("intruder.py").touch()
    for command in ([python, script, "--more"], [python, "-u", script], [python, "intruder.py", script]):
        assert start(command).returncode == 1
    assert start(["sh", "-c", f"'{python}' '{script}'; intruder"]).returncode == 1
    assert scripted_server.starts == 1


def test_a_command_that_never_answered_is_not_pinned(scripted_server):
    start([sys.executable, "mistyped.py"], "--name", "demo")
    use(scripted_server.command)


def test_data_files_and_rotated_secrets_are_no_change_and_no_secret_is_stored(scripted_server, state_home):
    for secret in ("first-hunter2", "second-hunter2"):
        Path("data.py").write_text(secret)
        use([*scripted_server.command, "data.py", "--api-key", secret, f"postgres://me:{secret}@db/app"])
    assert "hunter2" not in start([*scripted_server.command, "--token=hunter2"], "--name", "demo").stderr
    assert not [path for path in state_home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_an_argument_may_vary_only_within_its_pinned_pattern(scripted_server):
    command, exempt = scripted_server.command, ("--unpinned-arg", "2=--root=*")
    use([*command, "--root=/one"], *exempt)
    use([*command, "--root=/two"], *exempt)
    assert start([*command, "--eval=x"], "--name", "demo", *exempt).returncode == 1
    assert start([*command, "--eval=x"], "--name", "demo", "--unpinned-arg", "2").returncode == 1
    assert start([*command, "${unpinned:--root=*}"], "--name", "demo").returncode == 1
    Path("stateguard.toml").write_text("[server.demo]\nunpinned_args = ['2=--root=*']")
    use([*command, "--root=/three"])
    assert "Give its command" in stateguard("diff").stdout
    assert start(command, "--unpinned-arg", "two").returncode == 2


def test_the_interpreter_is_not_hashed_and_a_console_script_is_the_same_in_any_environment(tmp_path):
    pins = []
    for checkout in ("one", "two"):
        (folder := tmp_path / checkout / "bin").mkdir(parents=True)
        (folder / "python3.12").write_text(f"#!/bin/sh\n# {checkout}")
        (folder / "serve").write_text(f"#!{folder}/python3.12\nimport serve")
        for path in folder.iterdir():
            path.chmod(0o755)
        lock = str(tmp_path / checkout / "stateguard.lock")
        commands = ([f"{folder}/serve"], [f"{folder}/python3.12", "-m", "serve"])
        pins.append([{**observe_launch(lock, command, None).definition, "folder": ""} for command in commands])
    assert pins[0] == pins[1] and "script" in pins[0][0] and "script" not in pins[0][1]


@pytest.mark.parametrize(
    ("command", "name", "script"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2.3 notes.py", "server-filesystem", None),
        ("cmd /c npx -y some-server@latest", "some-server", None),
        ("uvx --from git+https://example.com/x mcp-server-git==2 --repository .", "mcp-server-git", None),
        ("uv run --with httpx --directory weather server.py", "server", "weather/server.py"),
        ("uv run fastmcp run notes.py", "notes", "notes.py"),
        ("env DEBUG=1 /usr/bin/python3.12 -X utf8 -u notes.py weather/server.py", "notes", "notes.py"),
        ("python -m notes", "notes", "notes.py"),
        ("python -c pass notes.py", "python", None),
        ("node --stack-size 900 weather/dist/index.js", "weather", "weather/dist/index.js"),
        ("docker run -i --rm -e TOKEN -v a:b example.com/org/image:1.0 stdio", "image", None),
        ("/opt/compiled-server notes.py", "compiled-server", None),
    ],
)
def test_the_server_is_found_behind_its_runner(command, name, script):
    Path("weather/dist").mkdir(parents=True)
    for path in ("notes.py", "weather/server.py", "weather/dist/index.js"):
        Path(path).touch()
    found = find_program(command.split())
    assert (found.name, found.script and Path(found.script).as_posix()) == (name, script)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--token", "a b$c"], ["--token", "<secret>"]),
        (["--db-password=p$ss"], ["--db-password=<secret>"]),
        (["-e", "GITHUB_TOKEN=abc"], ["-e", "GITHUB_TOKEN=<secret>"]),
        (["-e", "DB_PASSWORD=p$s(s"], ["-e", "DB_PASSWORD=<secret>"]),
        (["--header", "Authorization: Bearer abc.def"], ["--header", "Authorization: Bearer <secret>"]),
        (["--config", '{"apiKey":"abc","n":1}'], ["--config", '{"apiKey":"<secret>","n":1}']),
        (["https://h/mcp?api_key=abc&page=2"], ["https://h/mcp?api_key=<secret>&page=2"]),
        (["mysql://root:p@ss@db/app"], ["mysql://root:<secret>@db/app"]),
        (["mysql://root:p#s$s@db/app"], ["mysql://root:<secret>@db/app"]),
        (["https://me:p@other.example#@h/mcp"], ["https://me:<secret>@other.example#@h/mcp"]),
        (["ghp_" + "a1" * 18], ["<secret>"]),
        (["--x=known-to-the-environment"], ["--x=<secret>"]),
        (["-c", "TOKEN=abc run --key k; evil"], ["-c", "TOKEN=<secret> run --key <secret>; evil"]),
        (["-c", "TOKEN=$(evil)"], None),
        (["--no-auth", "--eval=evil"], None),
        (["--no-auth", "evil-package"], None),
        (["--max-tokens", "100", "--monkey", "x", "sk-learn-server"], None),
    ],
)
def test_secrets_are_masked_and_nothing_else_is(words, expected, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "known-to-the-environment")
    assert masked(words) == (expected or words)


WORDS = st.sampled_from(["python", "sh", "-c", "-m", "uv", "run", "--token", "-e", "${lock}", "'", "="]) | st.text()


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(WORDS, min_size=1, max_size=6))
def test_any_command_line_gets_a_valid_name_and_one_pinned_word_for_each_argument(command):
    from tests.fuzz.fuzz_mcp_launch import one_input

    one_input("\0".join(command).encode())
