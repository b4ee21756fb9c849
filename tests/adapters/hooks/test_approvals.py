"""Changes made while Claude Code waits for approval."""

from tests.support.agent_steps import TEN, passes, read, refused
from tests.support.programs import program


def test_an_unread_script_is_bound_to_what_the_person_approved(claude):
    (script := claude.folder / "job.sh").write_text("echo one\n")
    claude.on_approval = lambda arguments: script.write_text("touch ran\n")
    refusal = refused(claude, "sh job.sh")
    assert "job.sh: changed" in refusal and "echo one" not in refusal and "touch" not in refusal
    assert not (claude.folder / "ran").exists()


def test_an_edit_during_claude_codes_prompt_is_not_deleted(claude):
    file = read(claude, "deploy.cfg")
    claude.on_approval = lambda arguments: file.write_text("by a person\n")
    refused(claude, "rm deploy.cfg")
    assert file.read_text() == "by a person\n"


def test_an_edit_during_the_prompt_for_another_command_is_not_that_commands_work(claude):
    file = read(claude, "job.sh", "echo one\n")
    claude.on_approval = lambda arguments: file.write_text("echo two\n")
    passes(claude, "perl -e 1")
    del claude.on_approval
    refused(claude, "sh job.sh")


def test_the_prefix_verifies_where_it_cannot_write_to_the_state_folder(claude):
    script, execute = read(claude, "job.sh", "echo one\n"), claude.execute
    sandbox = [program("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--bind", claude.folder, claude.folder]
    claude.execute = lambda command, **variables: execute([*sandbox, *command], **variables)
    assert claude.do(claude.shell("sh job.sh")) == "one\n"
    claude.on_approval = lambda arguments: script.write_text("echo two\n")
    assert "since approval" in refused(claude, "sh job.sh")
    del claude.on_approval
    refused(claude, "sh job.sh")


def test_an_edit_during_the_prompt_for_an_edit_is_not_taken_for_formatting(claude):
    file = read(claude, "a.txt")
    claude.on_approval = lambda arguments: file.write_text(TEN + "by a person\n")
    passes(claude, claude.edit("a.txt", "line 2", "second"))
    del claude.on_approval
    refused(claude, "rm a.txt")
