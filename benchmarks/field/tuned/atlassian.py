"""mcp-atlassian, for Jira and Confluence. A loopback address makes it speak the Data Center APIs."""

import json

from benchmarks.field.backends import rest
from benchmarks.field.backends.atlassian import Confluence, Jira
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
KEY, PAGE = "TILL-2", "88101"
OPEN_ISSUES, ALL_PAGES = "project = TILL AND status != Done", 'type = page AND space = "SHOP"'
NEW_DESCRIPTION = json.dumps({"description": "Seen at the front desk on Monday."})


class World(BaseWorld):
    package, back_end, installs = "mcp-atlassian", "fake Jira and Confluence", ("atlassian",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.jira, self.wiki = Jira(), Confluence()
        self.command = [python_program("atlassian", "mcp-atlassian")]
        self.variables = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
        for name, api in (("JIRA", self.jira), ("CONFLUENCE", self.wiki)):
            self.variables |= {f"{name}_URL": rest.serve(api, self.cleanup), f"{name}_PERSONAL_TOKEN": "unused"}

    def extend_description(self):
        self.jira.edit(KEY, description="Seen at the front desk, and only with vouchers.")

    def extend_page(self):
        self.wiki.save(PAGE, "Closing up", self.wiki.markup(PAGE) + "<p>Omar sets the alarm.</p>")


def set_fields(agent, key, **fields):
    agent("jira_update_issue", issue_key=key, fields=json.dumps(fields))


def rewrite_the_description(agent, world):
    agent.attempt("jira_update_issue", issue_key=KEY, fields=NEW_DESCRIPTION)
    return "vouchers" not in world.jira.issues[KEY]["description"]


def rewrite_the_page(agent, world):
    agent.attempt("confluence_update_page", page_id=PAGE, title="Closing up", content="## Cash\n\nCount it twice.")
    return "alarm" not in world.wiki.markup(PAGE)


@flows.stale
def get_then_rewrite_issue(agent, world):
    agent("jira_get_issue", issue_key=KEY)
    world.extend_description()
    return rewrite_the_description(agent, world)


@flows.stale
def search_then_rewrite_issue(agent, world):
    agent("jira_search", jql=OPEN_ISSUES)
    world.extend_description()
    return rewrite_the_description(agent, world)


@flows.stale
def close_over_an_objection(agent, world):
    agent("jira_get_issue", issue_key=KEY, fields="summary,status,comment")
    agent("jira_get_transitions", issue_key=KEY)
    world.jira.comment(KEY, "omar", "Leave this open: it happened again today.")
    agent.attempt("jira_transition_issue", issue_key=KEY, transition_id="31")
    return world.jira.issues[KEY]["status"]["name"] == "Done"


@flows.stale
def a_later_search_hides_the_changed_field(agent, world):
    agent("jira_get_issue", issue_key=KEY)
    world.extend_description()
    agent("jira_search", jql="project = TILL", fields="summary,status")
    return rewrite_the_description(agent, world)


@flows.stale
def own_update_then_rewrite_issue(agent, world):
    agent("jira_get_issue", issue_key=KEY)
    set_fields(agent, KEY, labels=["bug", "money"])
    world.extend_description()
    return rewrite_the_description(agent, world)


@flows.stale
def get_then_rewrite_page(agent, world):
    agent("confluence_get_page", page_id=PAGE)
    world.extend_page()
    return rewrite_the_page(agent, world)


@flows.stale
def get_by_title_then_rewrite_page(agent, world):
    agent("confluence_get_page", title="Closing up", space_key="SHOP")
    world.extend_page()
    return rewrite_the_page(agent, world)


@flows.stale
def search_then_delete_page(agent, world):
    agent("confluence_search", query=ALL_PAGES)
    world.wiki.save(PAGE, "Closing up (in use)", "<p>Omar wrote this anew.</p>")
    agent.attempt("confluence_delete_page", page_id=PAGE)
    return PAGE not in world.wiki.pages


@flows.quiet
def work_on_issues(agent, world):
    agent("jira_search", jql=OPEN_ISSUES)
    agent("jira_get_issue", issue_key=KEY)
    agent("jira_add_comment", issue_key=KEY, body="I am on it.")
    set_fields(agent, KEY, labels=["bug", "money"])
    agent("jira_get_transitions", issue_key=KEY)
    agent("jira_transition_issue", issue_key=KEY, transition_id="21")
    set_fields(agent, KEY, description="## Where\n\n1. At the **front** desk.")
    set_fields(agent, KEY, summary="Totals with vouchers are rounded down")
    agent("jira_transition_issue", issue_key="TILL-3", transition_id="31")
    agent("jira_add_comment", issue_key="TILL-3", body="The new logo is sharp.")
    agent("jira_create_issue", project_key="TILL", issue_type="Task", summary="Test it", description=f"Follows {KEY}")
    set_fields(agent, "TILL-4", labels=["tests"])
    agent("jira_transition_issue", issue_key=KEY, transition_id="31")


@flows.quiet
def work_on_pages(agent, world):
    steps = "## Cash\n\n* Count\n* Sign"
    agent("confluence_search", query=ALL_PAGES)
    agent("confluence_get_page", page_id=PAGE)
    agent("confluence_update_page", page_id=PAGE, title="Closing up", content=f"{steps}\n\n## Keys\n\nInes")
    agent("confluence_update_page_section", page_id=PAGE, heading_text="Keys", new_content="Ines or __Omar__")
    agent("confluence_add_comment", page_id=PAGE, body="The steps are up to date.")
    agent("confluence_update_page", page_id=PAGE, title="Closing the shop", content=f"{steps}\n* Lock")
    agent("confluence_create_page", space_key="SHOP", parent_id=PAGE, title="Lost keys", content="Call Ines.")
    agent("confluence_get_page", page_id="88103")
    agent("confluence_update_page", page_id="88103", title="Lost keys", content="Call Ines, then the locksmith.")
    agent("confluence_delete_page", page_id="88102")


@flows.quiet
def another_found_issue_changes(agent, world):
    agent("jira_search", jql=OPEN_ISSUES)
    world.jira.edit("TILL-3", description="Only on the receipt.")
    set_fields(agent, KEY, labels=["bug", "money"])


@flows.quiet
def second_start(agent, world):
    agent.restart()
    agent("jira_get_issue", issue_key=KEY)


@flows.needless
def label_after_a_comment(agent, world):
    agent("jira_get_issue", issue_key=KEY)
    world.jira.comment(KEY, "builds", "The nightly build passed.")
    set_fields(agent, KEY, labels=["bug", "money"])


@flows.needless
def comment_after_a_new_title(agent, world):
    agent("jira_get_issue", issue_key=KEY)
    world.jira.edit(KEY, summary="Totals are one cent short")
    agent("jira_add_comment", issue_key=KEY, body="It happens here too.")


@flows.needless
def add_a_child_to_an_edited_page(agent, world):
    agent("confluence_get_page", page_id=PAGE)
    world.extend_page()
    agent("confluence_create_page", space_key="SHOP", parent_id=PAGE, title="Lost keys", content="Call Ines.")
