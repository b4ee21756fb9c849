"""The building blocks for writing an adapter. Adapters use nothing of the core but this, `stateguard` and
`stateguard.tools`."""

from __future__ import annotations

from stateguard.core.system.lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard.core.canonical import canonical as canonical
    from stateguard.core.compare import compare as compare
    from stateguard.core.compare import describe as describe
    from stateguard.core.compare import summary as summary
    from stateguard.core.diff import diff as diff
    from stateguard.core.guarding.referee import Referee as Referee
    from stateguard.core.guarding.use import Verify as Verify
    from stateguard.core.guarding.watch import Watcher as Watcher
    from stateguard.core.refusal import call_order as call_order
    from stateguard.core.refusal import refused as refused
    from stateguard.core.refusal import unverified as unverified
    from stateguard.core.resource import register_scheme as register_scheme
    from stateguard.core.snapshot import digest as digest
    from stateguard.core.system.audit import AuditLog as AuditLog
    from stateguard.core.system.clock import as_ordered as as_ordered
    from stateguard.core.system.clock import ordered_time as ordered_time
    from stateguard.core.system.files import lock_file as lock_file
    from stateguard.core.system.files import open_private as open_private
    from stateguard.core.system.files import patiently as patiently
    from stateguard.core.system.files import write_atomically as write_atomically
    from stateguard.core.system.home import decode_text as decode_text
    from stateguard.core.system.home import home as home
    from stateguard.core.system.home import make_private_folder as make_private_folder
    from stateguard.core.system.home import project_file as project_file
    from stateguard.core.system.home import read_text as read_text
    from stateguard.core.system.locking import called_by as called_by
    from stateguard.core.system.locking import process_mark as process_mark
    from stateguard.core.system.recent import Recent as Recent
    from stateguard.core.system.workers import off_loop as off_loop
    from stateguard.core.system.workers import on_loop as on_loop
    from stateguard.core.system.workers import submit as submit
    from stateguard.core.text import label as label
    from stateguard.core.text import quoted as quoted
    from stateguard.core.text import visible as visible
    from stateguard.core.validation import parse_json as parse_json
    from stateguard.core.validation import parse_toml as parse_toml
    from stateguard.core.validation import require_version as require_version
    from stateguard.core.validation import suggestion as suggestion
    from stateguard.core.validation import validate as validate
    from stateguard.core.wording import NOTHING_DONE as NOTHING_DONE
    from stateguard.core.wording import TELL_THE_USER as TELL_THE_USER
    from stateguard.rules import matches_tool as matches_tool
    from stateguard.rules import select as select
    from stateguard.stores import Store as Store
    from stateguard.stores import default_store_url as default_store_url
    from stateguard.stores import open_store as open_store
    from stateguard.stores.content import Copies as Copies
else:
    lazy_exports(
        globals(),
        {
            "stateguard.core.system.audit": "AuditLog",
            "stateguard.core.canonical": "canonical",
            "stateguard.core.compare": "compare describe summary",
            "stateguard.core.diff": "diff",
            "stateguard.core.system.clock": "as_ordered ordered_time",
            "stateguard.core.system.home": "decode_text home make_private_folder project_file read_text",
            "stateguard.core.system.files": "lock_file open_private patiently write_atomically",
            "stateguard.core.system.recent": "Recent",
            "stateguard.core.system.locking": "called_by process_mark",
            "stateguard.core.guarding.referee": "Referee",
            "stateguard.core.wording": "NOTHING_DONE TELL_THE_USER",
            "stateguard.core.refusal": "call_order refused unverified",
            "stateguard.core.resource": "register_scheme",
            "stateguard.core.snapshot": "digest",
            "stateguard.core.text": "label quoted visible",
            "stateguard.core.validation": "parse_json parse_toml require_version suggestion validate",
            "stateguard.core.guarding.use": "Verify",
            "stateguard.core.guarding.watch": "Watcher",
            "stateguard.core.system.workers": "off_loop on_loop submit",
            "stateguard.stores.content": "Copies",
            "stateguard.rules": "matches_tool select",
            "stateguard.stores": "Store default_store_url open_store",
        },
    )
