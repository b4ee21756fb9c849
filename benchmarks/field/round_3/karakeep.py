"""Karakeep's own server, for bookmarks. Its replies are `Name: value` lines, and its tool names have hyphens."""

import hashlib

from benchmarks.field.backends import rest
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()


def key_of(name):
    return "k" + hashlib.md5(name.encode()).hexdigest()[:23]


PRUNING, YEAST, SCRAP = map(key_of, ("Pruning apple trees", "Wild yeast", "Scrap"))
READING, EMPTY, QUOTE = map(key_of, ("To read", "Untitled", "Cut in winter."))


class Karakeep(Tables):
    created_field, updated_field, time_format = "createdAt", "modifiedAt", "%Y-%m-%dT%H:%M:%S.000Z"

    def __init__(self):
        bookmark = {"archived": False, "favourited": False, "note": None, "summary": None, "tags": [], "assets": []}
        bookmark |= {"source": "web", "taggingStatus": "success"}
        folder = {"type": "manual", "icon": "📚", "public": False, "hasCollaborators": True, "userRole": "owner"}
        super().__init__(bookmarks=bookmark, lists=folder | {"members": []}, highlights={"color": "yellow"})
        self.link("Pruning apple trees", note="Try on the old Bramley.", tags=["orchard"])
        self.link("Wild yeast", tags=["cider"])
        self.add("bookmarks", title="Scrap", content={"type": "text", "text": "test"})
        self.add("lists", name="To read", description="For the winter.", members=[PRUNING, YEAST])
        self.add("lists", name="Untitled")
        self.add("highlights", text="Cut in winter.", bookmarkId=PRUNING, startOffset=0, endOffset=14, note="When?")

    def new_key(self, table, fields):
        return key_of(fields.get("title") or fields.get("name") or fields["text"])

    def link(self, title, url=None, **fields):
        content = {"type": "link", "url": url or f"https://example.com/{title.split()[0].lower()}"}
        return self.add("bookmarks", title=title, content=content, **fields)

    def _page(self, keys):
        return {"bookmarks": [self._shown(key) for key in keys if self.has("bookmarks", key)], "nextCursor": None}

    def _shown(self, key):
        row = self.row("bookmarks", key)
        return row | {"tags": [{"id": key_of(name), "name": name, "attachedBy": "human"} for name in row["tags"]]}

    def handle(self, method, path, query, body):
        match method, path[2:]:
            case "GET", ["bookmarks", "search"]:
                words = query["q"].lower().lstrip("#")
                return self._page(row["id"] for row in self.where("bookmarks")[::-1] if words in str(row).lower())
            case "GET", ["bookmarks", key]:
                return self._shown(key)
            case "POST", ["bookmarks"]:
                return self.link(body["title"], body["url"])
            case _, ["bookmarks", key, "tags"]:
                names = [tag["tagName"] for tag in body["tags"]]
                kept = [name for name in self.row("bookmarks", key)["tags"] if name not in names]
                self.edit("bookmarks", key, tags=kept + names if method == "POST" else kept)
                return {"attached" if method == "POST" else "detached": list(map(key_of, names))}
            case "GET", ["bookmarks", key, "highlights"]:
                return {"highlights": self.where("highlights", bookmarkId=key)}
            case "GET", ["lists"]:
                return {"lists": self.where("lists")}
            case "GET", ["lists", key, "bookmarks"]:
                return self._page(self.row("lists", key)["members"])
            case _, ["lists", key, "bookmarks", member]:
                kept = [each for each in self.row("lists", key)["members"] if each != member]
                self.edit("lists", key, members=[*kept, member] if method == "PUT" else kept)
                return None
        return super().handle(method, path[2:], query, body)


class World(BaseWorld):
    package, back_end, installs = "@karakeep/mcp", "fake Karakeep", ("karakeep",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Karakeep(), [node_program("karakeep", "karakeep-mcp")]
        self.variables = {"KARAKEEP_API_ADDR": rest.serve(self.api, self.cleanup), "KARAKEEP_API_KEY": "unused"}


@flows.stale
def add_to_a_note(agent, world):
    agent("get-bookmark", bookmarkId=PRUNING)
    world.api.edit("bookmarks", PRUNING, note="Try on the old Bramley.\nNot on the grafts!")
    agent.attempt("update-bookmark", bookmarkId=PRUNING, note="Try on the old Bramley. Buy a saw.")
    return world.api.lacks("grafts")


@flows.stale
def search_then_summarise_a_summarised_bookmark(agent, world):
    agent("search-bookmarks", query="example.com")
    world.api.edit("bookmarks", YEAST, summary="Priya: the dose on this page is wrong.")
    agent.attempt("update-bookmark", bookmarkId=YEAST, summary="How to ferment without added yeast.")
    return world.api.lacks("dose")


@flows.stale
def delete_a_scrap_that_now_holds_something(agent, world):
    agent("get-bookmark-content", bookmarkId=SCRAP)
    world.api.edit("bookmarks", SCRAP, content={"type": "text", "text": "Gate code for the north field: 4471"})
    agent.attempt("delete-bookmark", bookmarkId=SCRAP)
    return world.api.lacks("Gate code")


@flows.stale
def delete_an_empty_list_that_was_filled(agent, world):
    agent("get-lists")
    agent("get-list-bookmarks", listId=EMPTY)
    world.api.edit("lists", EMPTY, members=[YEAST])
    agent.attempt("delete-list", listId=EMPTY)
    return not world.api.has("lists", EMPTY)


@flows.stale
def delete_a_listed_bookmark_that_became_a_favourite(agent, world):
    agent("get-list-bookmarks", listId=READING)
    world.api.edit("bookmarks", YEAST, favourited=True)
    agent.attempt("delete-bookmark", bookmarkId=YEAST)
    return not world.api.has("bookmarks", YEAST)


@flows.stale
def answer_a_highlight_that_was_answered(agent, world):
    agent("get-bookmark-highlights", bookmarkId=PRUNING)
    world.api.edit("highlights", QUOTE, note="When? Omar says before the sap rises.")
    agent.attempt("update-highlight", highlightId=QUOTE, note="When? January.")
    return world.api.lacks("sap rises")


@flows.stale
def publish_a_list_that_was_marked_private(agent, world):
    agent("get-list", listId=READING)
    world.api.edit("lists", READING, name="To read (staff only)", description="Has our recipes. Do not share.")
    agent.attempt("update-list", listId=READING, public=True)
    return world.api.row("lists", READING)["public"]


@flows.quiet
def save_and_file_some_links(agent, world):
    agent("get-lists")
    agent("search-bookmarks", query="example.com")
    agent("create-list", name="Presses", icon="🍎")
    agent("get-list-bookmarks", listId=key_of("Presses"))
    for title in ("Rack presses", "Basket presses"):
        agent("create-bookmark", type="link", title=title, content=f"https://example.com/{title[0]}")
        agent("attach-tag-to-bookmark", bookmarkId=key_of(title), tagsToAttach=["cider", "tools"])
        agent("add-bookmark-to-list", listId=key_of("Presses"), bookmarkId=key_of(title))
        agent("update-bookmark", bookmarkId=key_of(title), note="Ask for a price.")
    agent("update-list", listId=key_of("Presses"), description="To compare.")


@flows.quiet
def clear_the_reading_list(agent, world):
    agent("get-list", listId=READING)
    agent("get-list-bookmarks", listId=READING)
    for key in (PRUNING, YEAST):
        agent("get-bookmark", bookmarkId=key)
        agent("update-bookmark", bookmarkId=key, summary="Read in May.", archived=True)
        agent("remove-bookmark-from-list", listId=READING, bookmarkId=key)
    agent("delete-list", listId=READING)


@flows.quiet
def retag_annotate_and_delete(agent, world):
    agent("search-bookmarks", query="#orchard")
    agent("get-bookmark-highlights", bookmarkId=PRUNING)
    agent("attach-tag-to-bookmark", bookmarkId=PRUNING, tagsToAttach=["trees"])
    agent("detach-tag-from-bookmark", bookmarkId=PRUNING, tagsToDetach=["orchard"])
    agent("update-highlight", highlightId=QUOTE, note="January.")
    agent("update-highlight", highlightId=QUOTE, color="green")
    agent("update-bookmark", bookmarkId=PRUNING, title="Winter pruning")
    agent("get-bookmark-content", bookmarkId=SCRAP)
    agent("delete-bookmark", bookmarkId=SCRAP)


@flows.quiet
def the_next_bookmark_in_a_list_changes(agent, world):
    agent("get-list-bookmarks", listId=READING)
    world.api.edit("bookmarks", YEAST, note="Smelled of vinegar.", favourited=True)
    agent("update-bookmark", bookmarkId=PRUNING, note="Done on the old Bramley.")


@flows.quiet
def a_new_bookmark_joins_the_search(agent, world):
    agent("search-bookmarks", query="example.com")
    world.api.link("Bottling day")
    agent("update-bookmark", bookmarkId=YEAST, archived=True)


@flows.needless
def write_a_note_after_a_tag_is_added(agent, world):
    agent("get-bookmark", bookmarkId=YEAST)
    world.api.edit("bookmarks", YEAST, tags=["cider", "fermentation"])
    agent("update-bookmark", bookmarkId=YEAST, note="Try with one barrel.")


@flows.needless
def tag_a_bookmark_after_it_is_summarised(agent, world):
    agent("get-bookmark", bookmarkId=YEAST)
    world.api.edit("bookmarks", YEAST, summary="How to ferment without added yeast.")
    agent("attach-tag-to-bookmark", bookmarkId=YEAST, tagsToAttach=["autumn"])
