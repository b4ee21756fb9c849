"""Chroma's own server, on a real Chroma. Its replies hold a list for each column. Only the embeddings are faked."""

import contextlib
import json

from benchmarks.field import contents
from benchmarks.field.backends import rest
from benchmarks.field.backends.programs import fetch, free_port, listens, running, scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
FAQ, DRAFTS = {"collection_name": "faq"}, {"collection_name": "drafts"}
DOCUMENTS = {"returns": "Returns take 30 days.", "delivery": "Delivery is free.", "hours": "We open at nine."}
EMBEDDING = {"api_key_env_var": "CHROMA_OPENAI_API_KEY", "model_name": "text-embedding-3-small"}
EMBEDDING |= dict.fromkeys(["organization_id", "api_base", "api_type", "api_version", "deployment_id"])


def vector(text):
    return [float(text.count(letter)) for letter in "aeiou"]


class Embeddings(rest.Api):
    def handle(self, method, path, query, body):
        return {"data": [{"index": index, "embedding": vector(text)} for index, text in enumerate(body["input"])]}


class World(BaseWorld):
    package, back_end, installs = "chroma-mcp", "Chroma", ("chroma",)

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        port = free_port()
        command = [python_program("chroma", "chroma"), "run", "--host", "127.0.0.1", "--port", port]
        with scratch_folder() as folder, running(folder, command, listens(port)):
            yield port

    def __init__(self, site, service):
        super().__init__(site, service)
        address = ["--host", "127.0.0.1", "--port", service, "--ssl", "false"]
        self.command = [python_program("chroma", "chroma-mcp"), "--client-type", "http", *address]
        self.variables = {"OPENAI_BASE_URL": rest.serve(Embeddings(), self.cleanup), "CHROMA_OPENAI_API_KEY": "unused"}
        self.variables |= {"ANONYMIZED_TELEMETRY": "False"}
        for name in self.collections():
            self._send("DELETE", f"/{name}")
        settings = {"embedding_function": {"type": "known", "name": "openai", "config": EMBEDDING}}
        self._ids = {
            name: self._send("POST", name=name, configuration=settings, metadata={"owner": "ines"})["id"]
            for name in ("faq", "drafts")
        }
        for key, text in DOCUMENTS.items():
            self.put("faq", key, text)

    def _send(self, method, path="", **body):
        url = f"http://127.0.0.1:{self.service}/api/v2/tenants/default_tenant/databases/default_database/collections"
        headers = {"Content-Type": "application/json"}
        return json.loads(fetch(method, url + path, json.dumps(body) if body else None, headers))

    def collections(self):
        return [collection["name"] for collection in self._send("GET")]

    def put(self, collection, key, text, topic="shop"):
        columns = {"documents": [text], "embeddings": [vector(text)], "metadatas": [{"topic": topic, "checked": "no"}]}
        self._send("POST", f"/{self._ids[collection]}/upsert", ids=[key], **columns)

    def stored(self):
        documents = {row["name"]: self._send("POST", f"/{row['id']}/get", limit=100) for row in self._send("GET")}
        return {name: contents.as_text(rows, sort_keys=True) for name, rows in documents.items()}

    def lacks(self, text):
        return text not in json.dumps(self._send("POST", f"/{self._ids['faq']}/get", limit=100))


def rewrite_after_an_edit(agent, world, key="returns"):
    world.put("faq", key, "Returns take 60 days in winter.")
    agent.attempt("chroma_update_documents", **FAQ, ids=[key], documents=["Returns take 30 days, with a receipt."])
    return world.lacks("winter")


@flows.stale
def get_then_rewrite(agent, world):
    agent("chroma_get_documents", **FAQ, ids=["returns"])
    return rewrite_after_an_edit(agent, world)


@flows.stale
def get_by_a_filter_then_rewrite(agent, world):
    agent("chroma_get_documents", **FAQ, where={"topic": "shop"})
    return rewrite_after_an_edit(agent, world)


@flows.stale
def query_then_rewrite(agent, world):
    agent("chroma_query_documents", **FAQ, query_texts=["How long do returns take?"])
    return rewrite_after_an_edit(agent, world)


@flows.stale
def add_then_rewrite(agent, world):
    agent("chroma_add_documents", **FAQ, ids=["refunds"], documents=["Refunds take a week."])
    return rewrite_after_an_edit(agent, world, "refunds")


@flows.stale
def get_then_set_the_topic(agent, world):
    agent("chroma_get_documents", **FAQ, ids=["returns", "hours"])
    world.put("faq", "hours", DOCUMENTS["hours"], topic="legal")
    agent.attempt("chroma_update_documents", **FAQ, ids=["hours"], metadatas=[{"topic": "visits"}])
    return world.lacks("legal")


@flows.stale
def get_then_delete(agent, world):
    agent("chroma_get_documents", **FAQ)
    world.put("faq", "hours", "We open at eight from June.")
    agent.attempt("chroma_delete_documents", **FAQ, ids=["hours"])
    return world.lacks("June")


@flows.stale
def count_none_then_drop(agent, world):
    agent("chroma_get_collection_count", **DRAFTS)
    world.put("drafts", "gifts", "Gift cards last a year.")
    agent.attempt("chroma_delete_collection", **DRAFTS)
    return "drafts" not in world.collections()


@flows.quiet
def keep_a_collection(agent, world):
    agent("chroma_list_collections")
    agent("chroma_get_collection_count", **FAQ)
    agent("chroma_query_documents", **FAQ, query_texts=["returns"])
    agent("chroma_get_documents", **FAQ)
    agent("chroma_update_documents", **FAQ, ids=["returns"], documents=["Returns take 14 days."])
    agent("chroma_add_documents", **FAQ, ids=["gifts"], documents=["Gift cards last a year."])
    agent("chroma_update_documents", **FAQ, ids=["returns", "gifts"], metadatas=[{"checked": "yes"}] * 2)
    agent("chroma_delete_documents", **FAQ, ids=["hours"])
    agent("chroma_modify_collection", **FAQ, new_metadata={"owner": "omar"})
    agent("chroma_delete_collection", **FAQ)


@flows.quiet
def another_hit_changes(agent, world):
    agent("chroma_query_documents", **FAQ, query_texts=["How long do returns take?"])
    world.put("faq", "delivery", "Delivery costs two pounds.")
    agent("chroma_update_documents", **FAQ, ids=["returns"], documents=["Returns take 14 days."])


@flows.quiet
def a_document_is_added(agent, world):
    agent("chroma_get_documents", **FAQ)
    world.put("faq", "gifts", "Gift cards last a year.")
    agent("chroma_delete_documents", **FAQ, ids=["hours"])


@flows.needless
def tick_a_box_after_a_new_topic(agent, world):
    agent("chroma_get_documents", **FAQ, ids=["hours"])
    world.put("faq", "hours", DOCUMENTS["hours"], topic="visits")
    agent("chroma_update_documents", **FAQ, ids=["hours"], metadatas=[{"checked": "yes"}])
