import pytest

from stateguard import Misuse
from stateguard.adapter import select
from stateguard.tools import Rules
from tests.support.processes import output_of
from tests.support.programs import ROOT

TEXT = '# régles\nmode = "observe"\n[[rule]]\ntool = "écrire"\ndepends = [{ file = "path" },]\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('mod = "observe"', "unknown key 'mod'; did you mean 'mode'"),
        ('mode = "enforc"', "mode: should be 'enforce' or 'observe', not 'enforc'"),
        ('keep_content = "no"', "keep_content: should be a valid boolean"),
        ("version = 2\nnew = 1", "version 2 is newer"),
        ("[[rule]]\nshows = []", "rule #1: 'tool' is missing"),
        ('[[rule]]\ntool = "w"\ndepends = [{ fiel = "p" }]', "depends #1: unknown key 'fiel'; did you mean 'file'"),
        ('[[rule]]\ntool = "w"\ndepends = [{ required = true }]', "either a 'file' or a 'read'"),
        ('[[rule]]\ntool = "w"\ndepends = [{ file = "p", effect = "move" }]', "needs 'to'"),
        ('[[rule]]\ntool = "w"\ndepends = [{ file = "p", content = "c" }]', "goes with effect = 'replace'"),
        ("mode =\u00a0'observe'", "NO-BREAK SPACE"),
        ("mode = ", "not valid TOML"),
        ("# a\n<<<<<<< ours\n", "merge conflict at line 2"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "rules.toml").write_text(text)
    for _ in range(2):
        with pytest.raises(Misuse, match=f"rules.toml: .*{cause}"):
            Rules.load(tmp_path / "rules.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(tmp_path, encoding):
    (tmp_path / "rules.toml").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert Rules.load(tmp_path / "rules.toml").data == Rules.parse(TEXT).data


def test_the_working_folder_comes_before_the_state_folder(tmp_path, state_home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Rules.load().data == {}
    (state_home / "stateguard.toml").write_text("lock_timeout = 1")
    assert Rules.load().data == {"lock_timeout": 1}
    (tmp_path / "stateguard.toml").write_text("lock_timeout = 2")
    assert Rules.load().data == {"lock_timeout": 2}
    with pytest.raises(Misuse, match="No such file"):
        Rules.load("missing.toml")


def test_a_file_is_validated_again_only_when_it_changes(tmp_path):
    code = "import sys, stateguard.tools as t; t.Rules.load(sys.argv[1]); print('pydantic' in sys.modules)"
    path = tmp_path / "rules.toml"
    path.write_text(TEXT)
    assert [output_of(code, path), output_of(code, path)] == ["True", "False"]
    path.write_text(TEXT + "\n")
    assert output_of(code, path) == "True"


def test_the_first_matching_rule_wins_and_a_servers_rule_stays_there():
    own = Rules.parse('[[rule]]\ntool = "write"\nserver = "a"\n[[rule]]\ntool = "wr*"')
    rules = own.then(Rules.parse('[[rule]]\ntool = "write"\n[[rule]]\ntool = "read"'))
    assert rules.find("write", "a") == {"tool": "write", "server": "a"}
    assert rules.find("write", "b") == rules.find("write") == {"tool": "wr*"}
    assert (rules.find("read"), rules.find("other")) == ({"tool": "read"}, None)


@pytest.mark.parametrize(
    ("path", "values"),
    [("a", [1]), ("list[].x", [2, None]), ("b.c", [3]), ("missing.c", [None]), ("a[]", [None]), ("none[]", [])],
)
def test_argument_paths(path, values):
    assert select({"a": 1, "list": [{"x": 2}, {}], "b": {"c": 3}, "none": []}, path) == values


def test_every_shipped_preset_is_valid():
    presets = sorted((ROOT / "adapters").rglob("*.toml"))
    assert presets
    for path in presets:
        assert Rules.parse(path.read_text(), path.name).data == Rules.preset(path).data
