"""mysql-mcp-server. One tool runs any statement, and rows come back as comma-separated lines."""

import contextlib
import subprocess

from benchmarks.field.backends.programs import free_port, running, scratch_folder
from benchmarks.field.flows import INSTALLED, BaseWorld, Flows, python_program

flows = Flows()
PROGRAMS = INSTALLED / "mysqld/bin"
START = """
DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop;
CREATE TABLE products (
    sku VARCHAR(20) PRIMARY KEY, name VARCHAR(80), price DECIMAL(8, 2), stock INT, shelf VARCHAR(8),
    updated_at TIMESTAMP DEFAULT '2026-05-01 08:00:00' ON UPDATE CURRENT_TIMESTAMP);
CREATE TABLE customers (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(80), email VARCHAR(80), credit DECIMAL(8, 2),
    last_login DATETIME);
CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, customer_id INT, status VARCHAR(20), total DECIMAL(8, 2),
    note VARCHAR(200), FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE);
CREATE TABLE settings (name VARCHAR(40) PRIMARY KEY, value JSON);
INSERT INTO products (sku, name, price, stock, shelf) VALUES
    ('CID-075', 'Cider, dry', 3.50, 40, 'A1'), ('HON-250', 'Honey', 6.20, 12, 'B3'),
    ('JAM-340', 'Plum jam', 4.10, 0, 'B4');
INSERT INTO customers (name, email, credit, last_login) VALUES
    ('Mill Cafe', 'mill@example.invalid', 50, '2026-04-28 09:12:00'),
    ('Dairy Bar', 'dairy@example.invalid', 0, '2026-03-02 17:40:00'), ('Forge Inn', 'forge@example.invalid', 0, NULL);
INSERT INTO orders (customer_id, status, total) VALUES (1, 'pending', 84), (1, 'shipped', 31), (2, 'pending', 12.40);
INSERT INTO settings VALUES ('delivery', '{"fee": 4, "days": ["tue", "fri"]}'), ('tax', '{"rate": 20}');
"""


def client(program, port, *options):
    command = [PROGRAMS / program, "--no-defaults", "--host=127.0.0.1", f"--port={port}", "--user=root", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


class World(BaseWorld):
    package, back_end, installs = "mysql-mcp-server", "MySQL", ("mysql", "mysqld")
    error_pattern = "Error"

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        port = free_port()
        with scratch_folder() as folder:
            mysqld = [PROGRAMS / "mysqld", "--no-defaults", "--user=root", f"--datadir={folder}/data"]
            subprocess.run([*mysqld, "--initialize-insecure"], capture_output=True, check=True)
            options = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
            with running(folder, [*mysqld, *options], lambda: client("mysql", port, "--execute=SELECT 1")):
                client("mysql", port, "--execute=CREATE USER clerk IDENTIFIED BY 'clerk'; GRANT ALL ON shop.* TO clerk")
                yield port

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [python_program("mysql", "mysql_mcp_server")]
        self.variables = {"MYSQL_HOST": "127.0.0.1", "MYSQL_PORT": str(service), "MYSQL_DATABASE": "shop"}
        self.variables |= {"MYSQL_USER": "clerk", "MYSQL_PASSWORD": "clerk"}
        client("mysql", service, f"--execute={START}")

    def run(self, statement):
        return client("mysql", self.service, "--skip-column-names", f"--execute={statement}", "shop")

    def stored(self):
        return {"dump": client("mysqldump", self.service, "--compact", "--set-gtid-purged=OFF", "shop")}


def sql(agent, *statements):
    for statement in statements:
        agent("execute_sql", query=statement)


@flows.stale
def count_stock_down_over_a_delivery(agent, world):
    sql(agent, "SELECT sku, name, stock FROM products WHERE sku = 'HON-250'")
    world.run("UPDATE products SET stock = stock + 24 WHERE sku = 'HON-250'")
    sql(agent.attempt, "UPDATE products SET stock = 10 WHERE sku = 'HON-250'")
    return world.run("SELECT stock FROM products WHERE sku = 'HON-250'") != "36"


@flows.stale
def join_then_cancel_an_order_that_was_shipped(agent, world):
    join = "FROM orders o JOIN customers c ON c.id = o.customer_id"
    sql(agent, f"SELECT o.id, c.name, o.status, o.total {join} WHERE c.name = 'Dairy Bar'")
    world.run("UPDATE orders SET status = 'shipped' WHERE id = 3")
    sql(agent.attempt, "UPDATE `orders` SET `status` = 'cancelled' WHERE `id` = 3")
    return world.run("SELECT status FROM orders WHERE id = 3") == "cancelled"


@flows.stale
def sample_then_reprice(agent, world):
    agent("get_schema_info", table_name="products")
    agent("get_table_sample", table_name="products")
    world.run("UPDATE products SET price = 4.40 WHERE sku = 'CID-075'")
    sql(agent.attempt, "UPDATE products SET price = 3.85 WHERE sku = 'CID-075'")
    return world.run("SELECT price FROM products WHERE sku = 'CID-075'") != "4.40"


@flows.stale
def delete_a_customer_who_has_since_ordered(agent, world):
    sql(agent, "SELECT * FROM customers WHERE name LIKE 'Forge%'", "SELECT COUNT(*) FROM orders WHERE customer_id = 3")
    world.run("INSERT INTO orders (customer_id, status, total) VALUES (3, 'pending', 220)")
    sql(agent.attempt, "DELETE FROM customers WHERE id = 3")
    return not world.run("SELECT id FROM orders WHERE customer_id = 3")


@flows.stale
def upsert_a_setting_over_a_new_day(agent, world):
    sql(agent, "SELECT value FROM settings WHERE name = 'delivery'")
    world.run("UPDATE settings SET value = JSON_ARRAY_APPEND(value, '$.days', 'sat') WHERE name = 'delivery'")
    row = """('delivery', '{"fee": 5, "days": ["tue", "fri"]}')"""
    sql(agent.attempt, f"INSERT INTO settings VALUES {row} AS new ON DUPLICATE KEY UPDATE value = new.value")
    return "sat" not in world.run("SELECT value FROM settings")


@flows.stale
def delete_by_a_filter_that_now_matches_more(agent, world):
    sql(agent, "SELECT sku, name FROM products WHERE stock = 0")
    world.run("UPDATE products SET stock = 0 WHERE sku = 'HON-250'")
    sql(agent.attempt, "DELETE FROM products WHERE stock = 0")
    return not world.run("SELECT sku FROM products WHERE sku = 'HON-250'")


@flows.stale
def change_a_column_that_was_widened(agent, world):
    sql(agent, "SHOW TABLES", "DESCRIBE orders")
    world.run("ALTER TABLE orders MODIFY note VARCHAR(2000)")
    sql(agent.attempt, "ALTER TABLE orders MODIFY note VARCHAR(200) DEFAULT ''")
    return "2000" not in world.run("DESCRIBE orders")


@flows.quiet
def take_and_ship_an_order(agent, world):
    agent("get_schema_info")
    sql(
        agent,
        "SELECT * FROM customers WHERE name LIKE 'Mill%'",
        "SELECT * FROM products WHERE stock > 0",
        "SELECT status, COUNT(*), SUM(total) FROM orders GROUP BY status",
        "INSERT INTO orders (customer_id, status, total) VALUES (1, 'pending', 27.20)",
        "SELECT * FROM orders ORDER BY id DESC LIMIT 1",
        "UPDATE products SET stock = stock - 6 WHERE sku = 'CID-075'",
        "UPDATE products SET stock = 11 WHERE sku = 'HON-250'",
        "UPDATE customers SET credit = 22.80 WHERE id = 1",
        "UPDATE orders SET note = 'Paid from credit, ring first' WHERE id = 4",
        "UPDATE orders SET status = 'shipped' WHERE id IN (1, 4)",
        "DELETE FROM orders WHERE id = 3",
    )


@flows.quiet
def migrate_a_table(agent, world):
    sql(agent, "SHOW TABLES", "SHOW CREATE TABLE products")
    agent("get_table_sample", table_name="products", limit=5)
    sql(
        agent,
        "CREATE TABLE products_backup AS SELECT * FROM products",
        "ALTER TABLE products ADD COLUMN price_cents INT",
        "UPDATE products SET price_cents = ROUND(price * 100)",
        "SELECT COUNT(*) FROM products WHERE price_cents IS NULL",
        "ALTER TABLE products DROP COLUMN price",
        "CREATE INDEX by_shelf ON products (shelf)",
        "UPDATE products SET price_cents = 375 WHERE sku = 'CID-075'",
        "DROP TABLE products_backup",
    )


@flows.quiet
def delete_a_customer_whose_orders_go_too(agent, world):
    sql(
        agent,
        "SELECT NOW(), VERSION()",
        "SELECT * FROM orders",
        "SELECT c.id, c.name, COUNT(o.id) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id",
        "DELETE FROM customers WHERE id = 2",
        "UPDATE orders SET status = 'shipped' WHERE status = 'pending'",
        "UPDATE customers SET email = 'orders@mill.example.invalid' WHERE id = 1",
    )


@flows.quiet
def another_listed_product_sells(agent, world):
    sql(agent, "SELECT * FROM products")
    world.run("UPDATE products SET stock = 34 WHERE sku = 'CID-075'")
    sql(agent, "UPDATE products SET price = 6.50 WHERE sku = 'HON-250'")


@flows.quiet
def a_new_order_joins_the_list(agent, world):
    sql(
        agent, "SELECT id, customer_id, total FROM orders WHERE status = 'pending'", "SELECT * FROM orders WHERE id = 1"
    )
    world.run("INSERT INTO orders (customer_id, status, total) VALUES (3, 'pending', 9)")
    sql(agent, "UPDATE orders SET status = 'shipped' WHERE id = 1")


@flows.needless
def correct_an_address_after_a_login(agent, world):
    sql(agent, "SELECT * FROM customers WHERE id = 2")
    world.run("UPDATE customers SET last_login = '2026-05-04 08:30:00' WHERE id = 2")
    sql(agent, "UPDATE customers SET email = 'hello@dairy.example.invalid' WHERE id = 2")


@flows.needless
def rename_a_product_after_it_moves_shelf(agent, world):
    sql(agent, "SELECT * FROM products WHERE sku = 'JAM-340'")
    world.run("UPDATE products SET shelf = 'C1' WHERE sku = 'JAM-340'")
    sql(agent, "UPDATE products SET name = 'Damson jam' WHERE sku = 'JAM-340'")
