"""mcp-server-duckdb. Its one tool runs any statement, and replies with a list of tuples that names no column."""

import contextlib
import re

from benchmarks.field.backends.programs import scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, python_program
from benchmarks.field.other import Other

flows = Flows()
START = """
DROP SCHEMA IF EXISTS staging CASCADE; CREATE SCHEMA staging;
CREATE TABLE sales (id INTEGER PRIMARY KEY, day DATE, shop TEXT, product TEXT, amount DECIMAL(8, 2));
INSERT INTO sales VALUES (101, '2026-04-29', 'Quay', 'cider', 84), (102, '2026-04-30', 'Market', 'honey', 31),
    (103, '2026-05-02', 'Quay', 'jam', 1240), (104, '2026-05-03', 'Market', 'cider', 42);
CREATE TABLE targets (shop TEXT PRIMARY KEY, monthly INTEGER, manager TEXT, phone TEXT);
INSERT INTO targets VALUES ('Quay', 3000, 'Ines', '555-0101'), ('Market', 1800, 'Omar', '555-0102');
CREATE TABLE staging.upload AS SELECT * FROM sales WHERE id > 102;
CREATE VIEW revenue AS SELECT shop, sum(amount) AS total FROM sales GROUP BY shop;
"""
RELATIONS = "SELECT table_type, table_schema || '.' || table_name FROM information_schema.tables ORDER BY ALL"


class World(BaseWorld):
    package, back_end, installs = "mcp-server-duckdb", "DuckDB", ("duckdb",)
    error_pattern = "Error"

    @classmethod
    @contextlib.contextmanager
    def shared_service(cls):
        """A second copy of the server. Each opens the file for one statement only, so they can share it."""
        with scratch_folder() as folder:
            command = [python_program("duckdb", "mcp-server-duckdb"), "--db-path", folder / "shop.duckdb"]
            with Other.started(command, error_pattern=cls.error_pattern) as other:
                yield other

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = service.command
        drops = [f"DROP {kind} {name};" for kind, name in self._relations()]
        self.run("".join(drops) + START)

    def run(self, statement):
        return self.service("query", query=statement)

    def _relations(self):
        return re.findall(r"(TABLE|VIEW)', '([\w.]+)'", self.run(RELATIONS))

    def stored(self):
        return {name: self.run(f"FROM {name} ORDER BY ALL").replace("), ", "),\n") for _, name in self._relations()}


def sql(agent, *statements):
    for statement in statements:
        agent("query", query=statement)


@flows.stale
def correct_an_outlier_that_was_corrected(agent, world):
    sql(agent, "SELECT * FROM sales ORDER BY amount DESC LIMIT 3")
    world.run("UPDATE sales SET amount = 124 WHERE id = 103")
    sql(agent.attempt, "UPDATE sales SET amount = 12.40 WHERE id = 103")
    return "124.00" not in world.run("SELECT amount FROM sales")


@flows.stale
def replace_a_row_whose_manager_changed(agent, world):
    sql(agent, "FROM targets")
    world.run("UPDATE targets SET manager = 'Priya' WHERE shop = 'Market'")
    sql(agent.attempt, "INSERT OR REPLACE INTO targets VALUES ('Market', 2000, 'Omar', '555-0102')")
    return "Priya" not in world.run("FROM targets")


@flows.stale
def empty_the_staging_table_after_a_new_upload(agent, world):
    sql(agent, "SELECT count(*) FROM staging.upload WHERE id NOT IN (SELECT id FROM sales)")
    world.run("INSERT INTO staging.upload VALUES (105, '2026-05-04', 'Quay', 'honey', 62)")
    sql(agent.attempt, "TRUNCATE staging.upload")
    return "105" not in world.run("FROM staging.upload")


@flows.stale
def replace_a_view_that_got_a_filter(agent, world):
    sql(agent, "SELECT sql FROM duckdb_views() WHERE view_name = 'revenue'")
    view = "CREATE OR REPLACE VIEW revenue AS SELECT shop, sum(amount) AS total{} FROM sales {} GROUP BY shop"
    world.run(view.format("", "WHERE product <> 'deposit'"))
    sql(agent.attempt, view.format(", count(*) AS sales", ""))
    return "deposit" not in world.run("SELECT sql FROM duckdb_views() WHERE NOT internal")


@flows.stale
def rebuild_a_table_that_got_a_column(agent, world):
    sql(agent, "DESCRIBE targets")
    world.run("ALTER TABLE targets ADD COLUMN bonus INTEGER DEFAULT 150")
    sql(
        agent.attempt,
        "CREATE OR REPLACE TABLE targets AS SELECT upper(shop) AS shop, monthly, manager, phone FROM targets",
    )
    return "bonus" not in world.run("DESCRIBE targets")


@flows.stale
def delete_a_month_after_a_late_entry(agent, world):
    sql(agent, "WITH april AS (FROM sales WHERE day < '2026-05-01') SELECT count(*), sum(amount) FROM april")
    world.run("INSERT INTO sales VALUES (105, '2026-04-30', 'Quay', 'honey', 62)")
    sql(agent.attempt, "DELETE FROM sales WHERE day < '2026-05-01'")
    return "105" not in world.run("SELECT id FROM sales")


@flows.stale
def raise_a_target_after_a_long_analysis(agent, world):
    sql(
        agent,
        "SELECT shop, monthly FROM targets",
        "SHOW TABLES",
        "DESCRIBE sales",
        "SELECT product, sum(amount) FROM sales GROUP BY ALL ORDER BY ALL",
        "SELECT day, sum(amount) FROM sales GROUP BY ALL ORDER BY ALL",
        "SELECT min(day), max(day) FROM sales",
    )
    world.run("UPDATE targets SET monthly = 4500 WHERE shop = 'Quay'")
    sql(agent.attempt, "UPDATE targets SET monthly = 3300 WHERE shop = 'Quay'")
    return "4500" not in world.run("FROM targets")


@flows.quiet
def load_and_clean_an_upload(agent, world):
    sql(
        agent,
        "SHOW ALL TABLES",
        "FROM staging.upload",
        "FROM revenue ORDER BY shop",
        "INSERT INTO staging.upload VALUES (105, '2026-05-04', 'quay', 'honey', 62), (106, NULL, 'Quay', 'jam', 8)",
        "UPDATE staging.upload SET shop = 'Quay' WHERE shop = 'quay'",
        "DELETE FROM staging.upload WHERE day IS NULL",
        "SELECT count(*) FROM staging.upload",
        "INSERT INTO sales FROM staging.upload ON CONFLICT DO NOTHING",
        "UPDATE sales SET amount = 12.40 WHERE id = 103 RETURNING *",
        "TRUNCATE staging.upload",
        "UPDATE targets SET monthly = 400 WHERE shop = 'Quay'",
    )


@flows.quiet
def build_a_summary_and_revise_it(agent, world):
    summary = "CREATE OR REPLACE TABLE monthly AS SELECT date_trunc('month', day) AS month, {} FROM sales GROUP BY ALL"
    sql(
        agent,
        "SUMMARIZE sales",
        summary.format("sum(amount) AS total"),
        "FROM monthly ORDER BY ALL",
        summary.format("shop, sum(amount) AS total"),
        "ALTER TABLE monthly ADD COLUMN met BOOLEAN",
        "UPDATE monthly SET met = total >= t.monthly FROM targets t WHERE t.shop = monthly.shop",
        "SELECT shop, count(*) FILTER (met) FROM monthly GROUP BY ALL ORDER BY ALL",
        "ALTER TABLE monthly RENAME TO results",
        "DROP VIEW revenue",
    )


@flows.quiet
def look_at_a_random_sample_then_correct_a_row(agent, world):
    sql(
        agent,
        "SELECT * FROM sales USING SAMPLE 2",
        "SELECT * FROM sales WHERE id = 103",
        "UPDATE sales SET amount = 12.40 WHERE id = 103",
        "UPDATE sales SET product = 'plum jam' WHERE product = 'jam'",
    )


@flows.quiet
def another_shops_target_changes(agent, world):
    sql(agent, "SELECT * FROM targets")
    world.run("UPDATE targets SET monthly = 2100 WHERE shop = 'Market'")
    sql(agent, "UPDATE targets SET monthly = 3300 WHERE shop = 'Quay'")


@flows.quiet
def sales_come_in_while_a_phone_number_is_corrected(agent, world):
    sql(agent, "SELECT count(*), max(day) FROM sales", "SELECT * FROM targets WHERE shop = 'Quay'")
    world.run("INSERT INTO sales VALUES (105, '2026-05-04', 'Market', 'honey', 62)")
    sql(agent, "UPDATE targets SET phone = '555-0111' WHERE shop = 'Quay'")


@flows.needless
def set_a_target_after_the_phone_number_changes(agent, world):
    sql(agent, "SELECT * FROM targets WHERE shop = 'Market'")
    world.run("UPDATE targets SET phone = '555-0199' WHERE shop = 'Market'")
    sql(agent, "UPDATE targets SET monthly = 2000 WHERE shop = 'Market'")


@flows.needless
def move_a_sale_after_its_product_is_renamed(agent, world):
    sql(agent, "SELECT id, day, product FROM sales WHERE id = 102")
    world.run("UPDATE sales SET product = 'heather honey' WHERE id = 102")
    sql(agent, "UPDATE sales SET day = '2026-05-01' WHERE id = 102")
