"""Jobs of the guard of records."""

from benchmarks.growth.jobs import job
from stateguard_adapters.records.replies.decoding import decode


@job("Decode a reply that is a table", 200, "rows")
def _(size):
    text = "| id | title |\n|---|---|\n" + "".join(f"| {number} | Title {number} |\n" for number in range(size))
    return lambda: decode([text])


@job("Decode a reply that is an outline", 200, "items")
def _(size):
    text = "".join(f"## Page {number}\nID: p-{number}\nSome words about it.\n\n" for number in range(size))
    return lambda: decode([text])
