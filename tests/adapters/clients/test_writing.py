"""When a config is written, and when it is not."""

import os
import subprocess

import pytest

from stateguard import StateChanged
from stateguard_adapters.clients.config_file import ConfigFile
from tests.support.client_configs import PLAIN, SECRET, save, servers, unwrap, wrap
from tests.support.programs import STATEGUARD, program, stateguard


def answer_at_the_prompt(config, answer, meanwhile=lambda: None):
    """Run `wrap` at a terminal. Returns its exit status and all that it printed."""
    pytest.importorskip("termios")
    keyboard, terminal = os.openpty()
    command = [STATEGUARD, "wrap", str(config)]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        shown = b""
        while b"[y/N]" not in shown:
            shown += (more := child.stdout.read1())
            assert more, shown
        meanwhile()
        os.write(keyboard, answer)
        shown += child.stdout.read()
    os.close(keyboard)
    os.close(terminal)
    return child.returncode, shown.decode()


@pytest.mark.parametrize(("answer", "status", "command"), [(b"y\n", 0, STATEGUARD), (b"\n", 1, "npx")])
def test_the_diff_comes_before_the_question_and_the_answer_decides(answer, status, command):
    config = save(".mcp.json", PLAIN)
    done, shown = answer_at_the_prompt(config, answer)
    assert shown.index('- command: "npx"') < shown.index(f'+ command: "{STATEGUARD}"') < shown.index("[y/N]")
    assert (done, servers(config)["files"]["command"]) == (status, command)


def test_a_change_during_the_question_is_kept_and_nothing_is_written():
    config, edited = save(".mcp.json", PLAIN), PLAIN.replace(SECRET, "rotated")
    status, shown = answer_at_the_prompt(config, b"y\n", lambda: config.write_text(edited))
    assert (status, config.read_text()) == (1, edited)
    assert "changed after it was read" in shown
    assert SECRET not in shown
    assert "rotated" not in shown


@pytest.mark.parametrize(("flags", "status"), [([], 2), (["--dry-run"], 0)])
def test_without_a_terminal_or_yes_the_diff_is_shown_and_nothing_is_written(flags, status, state_home):
    config = save(".mcp.json", PLAIN)
    done = stateguard("wrap", *flags, input="")
    assert (done.returncode, config.read_text()) == (status, PLAIN)
    assert "files: wrap, pinned as files" in done.stdout
    assert not (state_home / "clients.json").exists()


def test_a_linked_config_stays_a_link_and_keeps_its_mode(project):
    target = save("dotfiles/mcp.json", PLAIN)
    target.chmod(0o640)
    (project / ".mcp.json").symlink_to(target)
    (project / ".cursor").symlink_to("dotfiles")
    assert wrap() == 0
    assert (project / ".mcp.json").is_symlink()
    assert (servers(target)["files"]["command"], target.stat().st_mode & 0o777) == (STATEGUARD, 0o640)
    assert unwrap() == 0
    assert target.read_text() == PLAIN


def test_a_read_only_config_is_refused(capsys):
    config = save(".mcp.json", PLAIN)
    config.chmod(0o444)
    assert wrap() == 2
    assert "is read-only" in capsys.readouterr().err
    assert config.read_text() == PLAIN


def test_a_config_that_git_shares_is_wrapped_only_when_it_is_named(capsys):
    config = save(".mcp.json", PLAIN)
    for arguments in (["init", "-q"], ["add", ".mcp.json"]):
        subprocess.run([program("git"), *arguments], check=True)
    assert wrap() == 0
    assert "left alone: git tracks this file" in capsys.readouterr().out
    assert config.read_text() == PLAIN
    assert wrap(".mcp.json") == 0
    assert "do not commit them" in capsys.readouterr().out
    assert unwrap() == 0
    assert config.read_text() == PLAIN


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"mcpServers": {"a": {"command": "x"},\n"a": {}}}', 'line 2: the key "a" stands twice'),
        ("a.json", '{"mcpServers": {"a": {"command": "x", "command": "y"}}}', "stands twice"),
        ("a.json", '{\n<<<<<<< HEAD\n"a": 1\n=======\n>>>>>>> main\n}', "unresolved merge conflict at line 2"),
        ("a.json", '{"caf\xe9": 1}'.encode("cp1252"), "line 1 is not valid UTF-8"),
        ("a.toml", '[mcp_servers.a]\ncommand = "x', "not valid TOML"),
        ("a.toml", "a =\u00a01", "line 1, column 4); found U+00A0 NO-BREAK SPACE"),
    ],
)
def test_a_broken_config_is_refused_with_the_cause_and_left_as_it_was(name, content, cause, capsys):
    config = save(name, content)
    original = config.read_bytes()
    for command in (wrap, unwrap):
        assert command(config) == 2
        assert cause in capsys.readouterr().err
    assert config.read_bytes() == original


@pytest.mark.parametrize(("name", "cause"), [("missing.json", "no such file"), (".", "not a regular file")])
def test_a_path_that_is_no_config_is_an_error(name, cause, capsys):
    assert wrap(name) == 2
    assert cause in capsys.readouterr().err


def test_a_missing_config_is_created_unless_someone_else_was_first(project):
    path = project / "new/folder/settings.json"
    first, second = ConfigFile(path), ConfigFile(path)
    first.write("{}")
    with pytest.raises(StateChanged, match="changed after it was read"):
        second.write("[]")
    assert path.read_text() == "{}"


def test_a_config_with_a_second_hard_link_is_refused_rather_than_split_from_it(project, capsys):
    config = save(".mcp.json", PLAIN)
    os.link(config, project / "twin.json")
    assert wrap() == 3
    assert "cannot be replaced safely" in capsys.readouterr().err
    assert config.read_text() == PLAIN


def test_a_config_that_has_grown_to_many_megabytes_is_edited_too():
    text = PLAIN.replace("1.50", f'"{"x" * (17 << 20)}"')
    config = save("~/.claude.json", text)
    assert (wrap(), servers(config)["files"]["command"]) == (0, STATEGUARD)
    assert (unwrap(), config.read_text() == text) == (0, True)
