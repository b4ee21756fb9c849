"""Programs rely on these names. One may be added here, and none may ever leave."""

import importlib

import pytest

PUBLIC = {
    "stateguard": """Change Guard Held Misuse Refusal Resource Snapshot StateChanged StateguardError Ticket
        Unverifiable Value Watch""",
    "stateguard.adapter": """AuditLog Referee Store Verify Watcher canonical compare decode_text default_store_url
        describe diff digest home label make_private_folder matches_tool off_loop on_loop open_store parse_json
        parse_toml project_file quoted read_text register_scheme require_version select submit suggestion summary
        validate visible called_by process_mark ordered_time as_ordered NOTHING_DONE TELL_THE_USER
        call_order refused unverified Copies Recent lock_file open_private patiently write_atomically""",
    "stateguard.testing": """Exploration NeverFired Outcome Race RaceFound ScriptedServer Window change_and_revert
        delete recreate rewrite rewrite_same_size save_by_rename swap_parent swap_symlink""",
    "stateguard.tools": "Call Depends Edit Rules Running Shows ToolGuard",
    "stateguard_adapters.decorators": "asking conversation depends holding observed shows turn",
    "stateguard_adapters.fs": "File FileHandle Tree TreeHandle displaced_versions file_support progress_bar",
    "stateguard_adapters.http": "Document DocumentHandle",
    "stateguard_adapters.hooks.agents": "Event FileTool",
    "stateguard_adapters.inventory": "Inventory ListedTool ainventory inventory",
    "stateguard_adapters.langchain": "StateGuard",
    "stateguard_adapters.mcp.sdk": "guard_client guard_server",
    "stateguard_adapters.openai_agents": "protect",
    "stateguard_adapters.pydantic_ai": "StateGuard",
    "stateguard_adapters.sql": "Row Rows RowsHandle",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_exactly_its_public_names(name):
    module = importlib.import_module(name)
    exported = getattr(module, "__all__", None) or dir(module)
    assert sorted(exported) == sorted(PUBLIC[name].split())
    assert all(getattr(module, each).__doc__ for each in exported)
