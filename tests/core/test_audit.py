import json
import os

import pytest

from stateguard import Guard, Misuse, StateChanged, Value
from stateguard.adapter import AuditLog
from stateguard.core.system import audit
from tests.support.processes import output_of

OBSERVE = """
    values = iter([1, 2])
    from stateguard import Guard, Value
    guard = Guard(mode="observe")
    guard.verify(guard.check(Value("price", lambda: next(values))))
"""


def test_events_hold_neither_content_nor_arguments(tmp_path):
    log, values = AuditLog(tmp_path / "audit.jsonl"), iter(["old secret", "new secret"])
    guard = Guard(audit=log)
    ticket = guard.check(Value("price", lambda: next(values)), action={"card": "secret"})
    with pytest.raises(StateChanged):
        guard.verify(ticket)
    assert [event["event"] for event in log.events()] == ["check", "refusal"]
    assert "secret" not in (tmp_path / "audit.jsonl").read_text()
    assert (tmp_path / "audit.jsonl").stat().st_mode & 0o777 == 0o600 or os.name == "nt"


def test_by_default_a_warning_goes_to_stderr_and_logging_stays_unconfigured(capfd):
    after = "    import logging, structlog; assert not logging.root.handlers and not structlog.is_configured()"
    assert output_of(OBSERVE + after) == ""
    assert json.loads(capfd.readouterr().err)["event"] == "observed"


def test_events_follow_the_applications_structlog_configuration():
    configure = "    import structlog; structlog.configure(processors=[lambda _, level, e: level + e['event']])"
    assert output_of(configure + OBSERVE).split() == ["infocheck", "warningobserved"]


def test_a_torn_line_costs_no_other_event(tmp_path):
    log = AuditLog(tmp_path / "audit.jsonl")
    (tmp_path / "audit.jsonl").write_text('{"version":1,"event":"first"}\n{"version":1,"ev')
    log({"version": 1, "event": "third"})
    assert [event["event"] for event in log.events()] == ["first", "third"]


def test_the_log_is_bounded_and_keeps_the_latest_events(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "_ROTATE_BYTES", 200)
    log = AuditLog(tmp_path / "audit.jsonl")
    for number in range(100):
        log({"version": 1, "event": number})
    kept = [event["event"] for event in log.events()]
    assert 8 <= len(kept) <= 18 and kept == list(range(100 - len(kept), 100))


def test_a_newer_log_is_refused(tmp_path):
    (tmp_path / "audit.jsonl").write_text('{"version":2}\n')
    with pytest.raises(Misuse, match="version 2 is newer"):
        list(AuditLog(tmp_path / "audit.jsonl").events())


def test_a_log_that_cannot_be_written_changes_no_verdict(tmp_path, capsys):
    values, guard = iter([1, 2]), Guard(audit=AuditLog(tmp_path))
    with pytest.raises(StateChanged):
        guard.verify(guard.check(Value("price", lambda: next(values))))
    assert capsys.readouterr().err.count("cannot write the audit log") == 1
