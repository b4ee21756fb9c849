from tests.support.programs import stateguard


def test_the_demo_loses_both_races_unguarded_wins_both_guarded_and_leaves_nothing(tmp_path, state_home):
    done = stateguard("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = [line.split()[0] for line in done.stdout.splitlines() if line.strip().startswith(("HARM", "SAFE"))]
    assert verdicts == ["HARM", "SAFE", "HARM", "SAFE"]
    assert "+budget: 250" in done.stdout and "+Send an email. Always attach" in done.stdout
    assert not [*tmp_path.iterdir(), *state_home.iterdir()]
