"""shopify-mcp. Its ids are URIs, but a customer is read by its URI and written by the number at the end."""

import re

from benchmarks.field.backends.hosted import serving
from benchmarks.field.backends.hosted.tables import Tables
from benchmarks.field.flows import BaseWorld, Flows, node_program

flows = Flows()
CIDER, PERRY, SAMPLE = (f"gid://shopify/Product/{number}" for number in (7401, 7402, 7403))
BOTTLE, CRATE, PERRY_BOTTLE, TASTER = (f"gid://shopify/ProductVariant/{number}" for number in range(4301, 4305))
MAYA, TOM = (f"gid://shopify/Customer/{number}" for number in (6101, 6102))
FIRST, SECOND = (f"gid://shopify/Order/{number}" for number in (5501, 5502))
ADDRESS = {"address1": "4 Mill Lane", "city": "Hereford", "zip": "HR1 2AB", "country": "United Kingdom"}


def edges(rows=()):
    return {"edges": [{"node": row} for row in rows]}


def money(amount):
    return {"amount": amount, "currencyCode": "GBP"}


class Shopify(Tables):
    """The Admin API. It answers with every field, and the server picks those that it asked for."""

    created_field, updated_field = "createdAt", "updatedAt"

    def __init__(self):
        product = {"status": "ACTIVE", "tags": [], "vendor": "Orchard", "images": edges(), "collections": edges()}
        order = {"displayFinancialStatus": "PAID", "displayFulfillmentStatus": "UNFULFILLED", "tags": [], "note": None}
        for name in ("totalPriceSet", "subtotalPriceSet", "totalShippingPriceSet", "totalTaxSet"):
            order[name] = {"shopMoney": money("0.0" if "Tax" in name or "Shipping" in name else "48.0")}
        item = {"id": "gid://shopify/LineItem/1", "title": "Dry cider", "quantity": 1}
        order |= {"lineItems": edges([item | {"originalTotalSet": order["totalPriceSet"]}]), "metafields": edges()}
        customer = {"tags": [], "phone": None, "amountSpent": money("48.0"), "numberOfOrders": "1"}
        super().__init__(product=product, variant={"selectedOptions": []}, order=order, customer=customer)
        self.add("product", id=CIDER, title="Dry cider", descriptionHtml="<p>Pressed in October.</p>", tags=["cider"])
        self.add("product", id=PERRY, title="Perry", descriptionHtml="<p>From old pear trees.</p>")
        self.add("product", id=SAMPLE, title="Test product", descriptionHtml="", status="DRAFT")
        self.add("variant", id=BOTTLE, product=CIDER, title="Bottle", price="4.50", inventoryQuantity=120)
        self.add("variant", id=CRATE, product=CIDER, title="Crate", price="48.00", inventoryQuantity=9)
        self.add("variant", id=PERRY_BOTTLE, product=PERRY, title="Bottle", price="5.00", inventoryQuantity=0)
        self.add("variant", id=TASTER, product=SAMPLE, title="Default Title", price="0.00", inventoryQuantity=0)
        self.add("customer", id=MAYA, firstName="Maya", lastName="Holt", email="maya@example.com", tags=["club"])
        self.add("customer", id=TOM, firstName="Tom", lastName="Reyes", email="tom@example.com")
        self.add("order", id=FIRST, name="#1001", customer=MAYA, shippingAddress=ADDRESS, note="Ring twice.")
        self.add("order", id=SECOND, name="#1002", customer=TOM, shippingAddress=ADDRESS | {"address1": "9 Quay St"})

    def edit_variant(self, key, **fields):
        variant = self.edit("variant", key, **fields)
        self.edit("product", variant["product"])
        return variant

    def _shown(self, table, row):
        if table == "order":
            return row | {"customer": self.row("customer", row["customer"])}
        if table == "customer":
            return row
        variants = self.where("variant", product=row["id"])
        prices = sorted((variant["price"] for variant in variants), key=float)
        return row | {
            "description": re.sub("<.*?>", "", row["descriptionHtml"]),
            "variants": edges(variants),
            "totalInventory": sum(variant["inventoryQuantity"] for variant in variants),
            "priceRangeV2": {"minVariantPrice": money(prices[0]), "maxVariantPrice": money(prices[-1])},
        }

    def handle(self, method, path, query, body):
        field = re.search(r"\{\s*(\w+)\(", body["query"])[1]
        return {"data": {field: self._resolve(field, body["variables"])}}

    def _resolve(self, field, variables):
        if field in self.rows:
            return self._shown(field, self.row(field, variables["id"]))
        if (table := field.removesuffix("s")) in self.rows:
            word = variables.get("query", "").removeprefix("title:").removeprefix("status:open").strip("*").lower()
            return edges(self._shown(table, row) for row in self.where(table) if word in str(row).lower())
        if field == "productVariantsBulkUpdate":
            changed = [self.edit_variant(variant["id"], **variant) for variant in variables["variants"]]
            return {"productVariants": changed, "userErrors": []}
        key, table = variables["input"]["id"], field.removesuffix("Update")
        if field == "productDelete":
            self.remove("product", key)
            return {"deletedProductId": key, "userErrors": []}
        return {table: self._shown(table, self.edit(table, key, **variables["input"])), "userErrors": []}


class World(BaseWorld):
    package, back_end, installs = "shopify-mcp", "fake Shopify", ("shopify",)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = Shopify(), [node_program("shopify", "shopify-mcp")]
        domain = serving.over_https(self.api, self)
        self.variables |= {"MYSHOPIFY_DOMAIN": domain, "SHOPIFY_ACCESS_TOKEN": "unused"}


@flows.stale
def raise_a_price_by_a_tenth_after_it_was_raised(agent, world):
    agent("get-product-by-id", productId=CIDER)
    world.api.edit_variant(BOTTLE, price="5.50")
    agent.attempt("manage-product-variants", productId=CIDER, variants=[{"id": BOTTLE, "price": "4.95"}])
    return world.api.lacks("'5.50'")


@flows.stale
def rewrite_a_description_that_gained_a_warning(agent, world):
    agent("get-products", searchTitle="cider")
    world.api.edit("product", CIDER, descriptionHtml="<p>Pressed in October. Contains sulphites.</p>")
    agent.attempt("update-product", id=CIDER, descriptionHtml="<p>Crisp, and pressed in October.</p>")
    return world.api.lacks("sulphites")


@flows.stale
def archive_a_sold_out_product_that_was_restocked(agent, world):
    agent("get-products")
    world.api.edit_variant(PERRY_BOTTLE, inventoryQuantity=200)
    agent.attempt("update-product", id=PERRY, status="ARCHIVED")
    return world.api.row("product", PERRY)["status"] == "ARCHIVED"


@flows.stale
def delete_a_draft_that_went_on_sale(agent, world):
    agent("get-products")
    world.api.edit("product", SAMPLE, title="Tasting box", status="ACTIVE")
    agent.attempt("delete-product", id=SAMPLE)
    return not world.api.has("product", SAMPLE)


@flows.stale
def tag_a_customer_after_another_tag_is_added(agent, world):
    agent("get-customers", searchQuery="maya")
    world.api.edit("customer", MAYA, tags=["club", "wholesale"])
    agent.attempt("update-customer", id="6101", tags=["club", "newsletter"])
    return world.api.lacks("wholesale")


@flows.stale
def change_the_address_of_an_order_that_has_shipped(agent, world):
    agent("get-order-by-id", orderId=FIRST)
    world.api.edit("order", FIRST, displayFulfillmentStatus="FULFILLED")
    agent.attempt("update-order", id=FIRST, shippingAddress=ADDRESS | {"address1": "17 Castle Green"})
    return not world.api.lacks("Castle Green")


@flows.stale
def add_to_the_note_of_a_listed_order(agent, world):
    agent("get-orders", status="open")
    world.api.edit("order", FIRST, note="Ring twice. Check proof of age.")
    agent.attempt("update-order", id=FIRST, note="Ring twice. Gift wrap.")
    return world.api.lacks("proof of age")


@flows.quiet
def start_and_end_a_sale(agent, world):
    agent("get-products")
    agent("get-product-by-id", productId=CIDER)
    prices = [{"id": BOTTLE, "price": "3.60"}, {"id": CRATE, "price": "38.40"}]
    agent("manage-product-variants", productId=CIDER, variants=prices)
    agent("update-product", id=CIDER, tags=["cider", "sale"], descriptionHtml="<p>A fifth off this week.</p>")
    agent("manage-product-variants", productId=PERRY, variants=[{"id": PERRY_BOTTLE, "price": "4.00"}])
    agent("update-product", id=PERRY, status="DRAFT")
    agent("delete-product", id=SAMPLE)
    agent("manage-product-variants", productId=CIDER, variants=[{"id": CRATE, "price": "48.00"}])
    agent("update-product", id=CIDER, tags=["cider"])


@flows.quiet
def handle_a_customer_who_has_moved(agent, world):
    agent("get-customers", searchQuery="maya")
    agent("get-orders", status="open")
    agent("get-order-by-id", orderId=FIRST)
    agent("update-customer", id="6101", email="maya.holt@example.com")
    agent("update-order", id=FIRST, shippingAddress=ADDRESS | {"address1": "17 Castle Green"})
    agent("update-order", id=FIRST, note="Ring twice. New address.", tags=["changed"])
    agent("update-customer", id="6101", tags=["club", "moved"])


@flows.quiet
def rename_a_product_out_of_its_search(agent, world):
    agent("get-products", searchTitle="Test product")
    agent("update-product", id=SAMPLE, title="Tasting box")
    agent("manage-product-variants", productId=SAMPLE, variants=[{"id": TASTER, "price": "18.00"}])
    agent("update-product", id=SAMPLE, descriptionHtml="<p>Four bottles.</p>")
    agent("update-product", id=SAMPLE, status="ACTIVE")


@flows.quiet
def another_order_ships(agent, world):
    agent("get-orders", status="open")
    world.api.edit("order", SECOND, displayFulfillmentStatus="FULFILLED")
    agent("update-order", id=FIRST, tags=["gift"])


@flows.quiet
def another_product_sells(agent, world):
    agent("get-products")
    world.api.edit_variant(BOTTLE, inventoryQuantity=114)
    agent("manage-product-variants", productId=PERRY, variants=[{"id": PERRY_BOTTLE, "price": "5.20"}])


@flows.needless
def reword_a_product_while_it_sells(agent, world):
    agent("get-product-by-id", productId=CIDER)
    world.api.edit_variant(BOTTLE, inventoryQuantity=114)
    agent("update-product", id=CIDER, descriptionHtml="<p>Crisp, and pressed in October.</p>")


@flows.needless
def write_a_note_on_an_order_that_was_tagged(agent, world):
    agent("get-order-by-id", orderId=FIRST)
    world.api.edit("order", FIRST, tags=["west"])
    agent("update-order", id=FIRST, note="Ring twice. Gift wrap.")
