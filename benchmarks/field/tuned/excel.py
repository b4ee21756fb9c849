"""excel-mcp-server. A write names a place in a sheet."""

from benchmarks.field.flows import BaseWorld, Flows, python_program
from benchmarks.field.other import Other

flows = Flows()
COMMAND = [python_program("excel", "excel-mcp-server"), "stdio"]
STOCK = [
    ["Item", "Supplier", "Units", "Price", "Value"],
    ["Cider", "Mill Farm", 40, 3.5, "=C2*D2"],
    ["Cheese", "Hill Dairy", 12, 8, "=C3*D3"],
    ["Honey", "Mill Farm", 25, 6, "=C4*D4"],
    ["Bread", "Corner Bakery", 30, 2.5, "=C5*D5"],
    ["Total", None, "=SUM(C2:C5)", None, "=SUM(E2:E5)"],
]


class World(BaseWorld):
    package, back_end, installs = "excel-mcp-server", "workbooks", ("excel",)

    @staticmethod
    def shared_service():
        return Other.started(COMMAND)

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command, self.other, self.path = COMMAND, service, str(site.work / "shop.xlsx")
        self.stock, self.spare = {"path": self.path, "sheet": "Stock"}, {"path": self.path, "sheet": "Sheet2"}
        self.other("create_workbook", path=self.path, sheets=["Stock", "Sheet2"])
        self.put("A1", *STOCK)

    def put(self, at, *rows):
        self.other("write_range", **self.stock, at=at, rows=rows)

    def lacks(self, text, cells="A1:F20"):
        return text not in self.other("read_range", **self.stock, range=cells)


def count_down_over_a_delivery(agent, world):
    world.put("C3", [72])
    agent.attempt("write_range", **world.stock, at="C3", rows=[[11]])
    return world.lacks("72", "C3")


@flows.stale
def read_the_sheet_then_write_a_cell(agent, world):
    agent("describe_workbook", path=world.path)
    agent("read_range", **world.stock)
    return count_down_over_a_delivery(agent, world)


@flows.stale
def read_two_ranges_then_write_in_the_first(agent, world):
    agent("read_range", **world.stock, range="A2:D3")
    agent("read_range", **world.stock, range="A4:D5")
    return count_down_over_a_delivery(agent, world)


@flows.stale
def rewrite_a_whole_row(agent, world):
    agent("read_range", **world.stock, range="A1:D5")
    world.put("B4", ["Heath Apiary"])
    agent.attempt("write_range", **world.stock, at="A4", rows=[["Honey", "Mill Farm", 25, 6.5]])
    return world.lacks("Heath")


@flows.stale
def delete_a_row_after_the_rows_moved(agent, world):
    agent("read_range", **world.stock)
    world.other("insert_rows_or_columns", **world.stock, axis="rows", start=3)
    world.put("A3", ["Butter", "Hill Dairy", 9, 4])
    agent.attempt("delete_rows_or_columns", **world.stock, axis="rows", start=4)
    return world.lacks("Cheese")


@flows.stale
def find_a_cell_then_write_after_a_sort(agent, world):
    agent("find_cells", path=world.path, query="Honey")
    world.other("sort_range", **world.stock, range="A1:D5", sort_by=[{"column": "A"}])
    agent.attempt("write_range", **world.stock, at="A4", rows=[["Heather honey"]])
    return world.lacks("Cider")


@flows.stale
def write_in_the_first_free_row(agent, world):
    agent("read_range", **world.stock)
    world.put("A7", ["Checked by Omar"])
    agent.attempt("write_range", **world.stock, at="A7", rows=[["Prices include tax"]])
    return world.lacks("Omar")


@flows.stale
def see_an_empty_sheet_then_delete_it(agent, world):
    agent("describe_workbook", path=world.path)
    agent("read_range", **world.spare)
    world.other("write_range", **world.spare, at="A1", rows=[["Orders for June"], ["Cider", 60]])
    agent.attempt("delete_sheet", **world.spare)
    return "Sheet2" not in world.other("describe_workbook", path=world.path)


@flows.stale
def clear_a_range(agent, world):
    agent("read_range", **world.stock, range="A5:E5")
    world.put("B5", ["New Bakery", 80])
    agent.attempt("clear_range", **world.stock, range="A5:E5")
    return world.lacks("New Bakery")


@flows.quiet
def own_writes_move_the_totals(agent, world):
    agent("read_range", **world.stock)
    agent("write_range", **world.stock, at="C2", rows=[[38]])
    agent("write_range", **world.stock, at="D3", rows=[[8.5]])
    agent("write_range", **world.stock, at="E6", rows=[["=ROUND(SUM(E2:E5),0)"]])
    agent("format_range", **world.stock, range="A6:E6", style={"bold": True})
    agent("write_range", **world.stock, at="C2", rows=[[37]])


@flows.quiet
def reshape_a_workbook(agent, world):
    renamed = {"path": world.path, "sheet": "May"}
    agent("describe_workbook", path=world.path)
    agent("read_range", **world.stock)
    agent("insert_rows_or_columns", **world.stock, axis="rows", start=3)
    agent("write_range", **world.stock, at="A3", rows=[["Butter", "Hill Dairy", 9, 4, "=C3*D3"]])
    agent("delete_rows_or_columns", **world.stock, axis="rows", start=5)
    agent("write_range", **world.stock, at="C5", rows=[[28]])
    agent("rename_sheet", **world.stock, new_name="May")
    agent("copy_sheet", **renamed, new_name="June")
    agent("clear_range", path=world.path, sheet="June", range="C2:C5")
    agent("delete_sheet", **world.spare)


@flows.quiet
def another_row_changes(agent, world):
    agent("read_range", **world.stock)
    world.put("C5", [26])
    agent("write_range", **world.stock, at="C2", rows=[[38]])


@flows.quiet
def another_sheet_changes(agent, world):
    agent("describe_workbook", path=world.path)
    agent("read_range", **world.stock)
    world.other("write_range", **world.spare, at="A1", rows=[["Orders for June"]])
    agent("write_range", **world.stock, at="C2", rows=[[38]])


@flows.needless
def set_the_price_after_the_supplier_changes(agent, world):
    agent("read_range", **world.stock)
    world.put("B4", ["Heath Apiary"])
    agent("write_range", **world.stock, at="D4", rows=[[6.5]])


@flows.needless
def format_a_column_whose_numbers_changed(agent, world):
    agent("read_range", **world.stock)
    world.put("D2", [3.8])
    agent("format_range", **world.stock, range="D2:D5", style={"number_format": "0.00"})
