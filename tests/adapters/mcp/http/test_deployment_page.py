"""The scripts of docs/deployment.md, as they stand there but for their addresses and folders."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.http_proxy import PATIENCE, Client, refused, serving, text_of
from tests.support.programs import ROOT, STATEGUARD

SCRIPTS = dict(re.findall(r'```sh title="(.*?)"\n(.*?)```', (ROOT / "docs/deployment.md").read_text(), re.DOTALL))


def test_every_script_of_the_page_is_run_here():
    assert set(SCRIPTS) == {"pin.sh", "replica.sh", "review.sh"}


def test_two_replicas_are_set_up_guard_a_write_and_take_up_an_approval(server, postgres, tmp_path, era):
    desk, etc, store = tmp_path / "desk", tmp_path / "etc", postgres.new_database()
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(STATEGUARD).parent), os.environ["PATH"]])}
    server.tokens = {"operator", "caller"}

    def script(name, machine="desk"):
        text = SCRIPTS[name]
        for written, here in {
            "https://tracker.internal/mcp": server.url,
            "postgresql://stateguard@db.internal/stateguard": store,
            "0.0.0.0:8080": "127.0.0.1:0",
            "/etc/stateguard": etc,
            "/var/lib/stateguard": tmp_path / machine,
            "stateguard approve": "stateguard approve --yes",
        }.items():
            text = text.replace(written, str(here))
        assert not re.search(r"\.internal|0\.0\.0\.0", text), "the page names an address that this test must replace"
        return ["bash", "-ec", text]

    def run_and_ship(name):
        operator = environment | {"TRACKER_TOKEN": "operator"}
        subprocess.run(script(name), cwd=desk, env=operator, stdin=subprocess.DEVNULL, check=True, timeout=PATIENCE)
        shutil.copytree(desk, etc, dirs_exist_ok=True)

    desk.mkdir()
    (desk / "stateguard.toml").write_text("keep_content = false\n")
    run_and_ship("pin.sh")
    with (
        serving(script("replica.sh", "first"), env=environment) as first,
        serving(script("replica.sh", "second"), env=environment) as second,
    ):
        client = Client(first.url, era, {"Authorization": "Bearer caller", "Host": "mcp.example.com"})
        client.call("read_record", id="a")
        server.records["a"], client.url = "edited by hand", second.url
        refusal = client.call("write_record", id="a", value="stale")
        assert refused(refusal) and server.records["a"] == "edited by hand"
        assert '"one"' not in text_of(refusal), "the rules that were shipped are not in force"

        client.call("read_record", id="a")
        server.tools[2]["description"] = "Works harder."
        assert refused(client.call("work"))
        run_and_ship("review.sh")
        for client.url in (first.url, second.url):
            assert not refused(client.call("work"))
