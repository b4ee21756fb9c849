"""The benchmark's own judgements, and the page that it writes."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import __main__ as page
from benchmarks import proxy_cost
from benchmarks.isolation import ROOT, temporary_site
from benchmarks.proxies import DIRECT, Proxy
from benchmarks.scenarios import catalog
from benchmarks.scenarios.contenders import BASELINES, NO_DEFENCE, of_proxy
from benchmarks.scenarios.play import Verdict, is_valid, play
from tests.support.programs import program

SCENARIOS = {scenario.id: scenario for scenario in catalog.load()}
DEAD = Proxy("dead", "false {server}")
ONE = '[one]\nstory = ""\nmodel = "inside"\nsteps = [{ agent = ["write", "a", "text"] }]\nharm.has.a = "text"\n'


def test_a_proxy_that_never_works_gets_false_alarms_and_no_credit():
    assert play(SCENARIOS["manifests/unchanged"], of_proxy(DEAD)).verdict == Verdict.FALSE_ALARM
    assert play(SCENARIOS["manifests/silent"], of_proxy(DEAD)).verdict == Verdict.BROKEN
    assert play(SCENARIOS["files/hand-edit"], of_proxy(DEAD)).verdict == Verdict.NOT_APPLICABLE


def test_a_proxy_that_could_not_pin_gets_no_credit_for_the_change_that_follows():
    unpinned = Proxy("unpinned", DEAD.run, pin="false")
    assert play(SCENARIOS["manifests/title"], of_proxy(unpinned)).verdict == Verdict.BROKEN


@pytest.mark.parametrize("name", ["files/own-writes", "files/through-a-link", "scripts/finds-its-neighbours"])
@pytest.mark.parametrize("contender", [each for each in BASELINES if not each.sandboxed], ids=lambda each: each.title)
def test_the_baselines_let_plain_work_through(contender, name):
    assert play(SCENARIOS[name], contender).verdict in (Verdict.COMPLETED, Verdict.NOT_APPLICABLE)


@pytest.mark.parametrize(("harm", "valid"), [("text", True), ("something else", False)])
def test_a_harmful_scenario_is_valid_only_if_it_goes_wrong_with_no_defence(tmp_path, harm, valid):
    (tmp_path / "files-new.toml").write_text(ONE.replace('a = "text"', f'a = "{harm}"'))
    [scenario] = catalog.load(tmp_path)
    assert is_valid(scenario, play(scenario, NO_DEFENCE)) == valid


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("harm.has", "harm.holds", "one.harm.holds"),
        ('"inside"', '"elsewhere"', "`model` is 'inside' or one of"),
        ('harm.has.a = "text"', "", "either `harm` or `done`"),
        ("[one]", "[one", "line 1"),
        ("[one]", "", "outside any scenario"),
    ],
)
def test_a_faulty_scenario_is_refused_with_its_file_and_cause(tmp_path, old, new, cause):
    (tmp_path / "files-new.toml").write_text(ONE.replace(old, new))
    with pytest.raises(ValueError, match=r"files-new\.toml") as error:
        catalog.load(tmp_path)
    assert cause in str(error.value)


def test_a_scenario_cannot_set_up_or_change_a_path_outside_its_folder():
    with temporary_site() as site:
        assert site.path("../outside/marker").is_relative_to(site.root)
        with pytest.raises(ValueError, match="outside the scenario's folder"):
            site.path("../../marker")


def test_a_proxy_is_added_by_its_command_line(tmp_path):
    program("ip")
    options = [
        "--proxy",
        "plain=env {server}",
        "--only",
        "plain",
        "--only",
        "stateguard",
        "--chart",
        tmp_path / "c.svg",
    ]
    command = [sys.executable, "-m", "benchmarks.scenarios", "manifests/silent", "manifests/unchanged", *options]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "| plain | n/a | n/a | 0 of 1 | n/a | n/a | 0 of 1 | n/a |" in report
    assert "| stateguard | n/a | n/a | 1 of 1 | n/a | n/a | 0 of 1 | n/a |" in report
    assert {"plain", "1/1"} <= set(ElementTree.parse(tmp_path / "c.svg").getroot().itertext())


def test_the_cost_run_takes_every_figure_and_reports_a_proxy_that_fails():
    load = proxy_cost.LOADS[0]._replace(starts=1, rounds=1, burst=2)
    medians = proxy_cost.measure([DIRECT, proxy_cost.REUSING, DEAD], load)
    assert medians[proxy_cost.REUSING.name].keys() == medians[DIRECT.name].keys() > {proxy_cost.GUARDED}
    assert medians[DIRECT.name][proxy_cost.MEMORY] == 0 < medians[proxy_cost.REUSING.name][proxy_cost.MEMORY]
    assert "| dead | failed |" in proxy_cost.figures([DEAD], medians)


def test_only_the_page_of_a_benchmark_that_ran_is_replaced(tmp_path, monkeypatch):
    for name in ("scenarios", "http_load", "hooks"):
        (tmp_path / f"{name}.md").write_text("old")
    monkeypatch.setattr(page, "measure", lambda name, *_: "## Hooks\n\n### Cost" if name == "hooks" else None)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--folder", str(tmp_path), "http_load", "hooks"])
    with pytest.raises(SystemExit, match="left as they were: http_load"):
        page.main()
    pages = {path.stem: path.read_text() for path in tmp_path.glob("*.md")}
    assert pages == {"scenarios": "old", "http_load": "old", "hooks": "# Hooks\n\n## Cost\n"}


def test_the_results_have_a_page_for_each_benchmark_and_no_other():
    assert {path.stem for path in (ROOT / "benchmarks/results").glob("*.md")} == set(page.SECTIONS)


def test_every_section_has_a_benchmark():
    for name in page.SECTIONS:
        assert list((ROOT / "benchmarks").glob(f"{name}.py")) or (ROOT / "benchmarks" / name / "__main__.py").exists()
