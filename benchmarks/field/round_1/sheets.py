"""An Excel server written in Go. It shows a sheet as an HTML table."""

import contextlib
import shutil
import subprocess

from benchmarks.field.backends.programs import scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, node_program, python_program
from benchmarks.field.other import Other

flows = Flows()
COMMAND = [node_program("sheets", "excel-mcp-server")]
BUDGET = [
    ["Item", "Owner", "Planned", "Spent", "Left", "Note"],
    ["Rent", "Ines", 1200, 1200, "=C2-D2", None],
    ["Bottles", "Omar", 800, 310, "=C3-D3", "Glassworks"],
    ["Flyers", "Ines", 150, 40, "=C4-D4", None],
    ["Van", "Omar", 400, 95, "=C5-D5", None],
    ["Total", None, "=SUM(C2:C5)", "=SUM(D2:D5)", "=C6-D6", None],
]
ORDERS = [["Order", "Customer", "Crates", "Status"], [1041, "Mill Cafe", 12, "open"], [1042, "Dairy Bar", 3, "open"]]
SHEETS = {"Budget": BUDGET, "Orders": ORDERS, "Rates": [["Crate price", 42], ["Tax", 0.2]]}
MAKE_THE_WORKBOOK = f"""
import openpyxl
book = openpyxl.Workbook(write_only=True)
for name, rows in {SHEETS!r}.items():
    sheet = book.create_sheet(name)
    for row in rows:
        sheet.append(row)
book.save("shop.xlsx")
openpyxl.load_workbook("shop.xlsx").save("shop.xlsx")  # only this way are the sheets' dimensions written
"""


class World(BaseWorld):
    package, back_end, installs = "@negokaz/excel-mcp-server", "workbooks", ("sheets", "excel")

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        with scratch_folder() as folder, Other.started(COMMAND) as other:
            subprocess.run([python_program("excel", "python"), "-c", MAKE_THE_WORKBOOK], cwd=folder, check=True)
            yield folder / "shop.xlsx", other

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command, self.other = COMMAND, service[1]
        self.file = {"fileAbsolutePath": str(shutil.copy(service[0], site.work))}

    def read(self, agent, sheet, **options):
        return agent("excel_read_sheet", **self.file, sheetName=sheet, **options)

    def write(self, agent, sheet, cells, *rows, new=False):
        agent("excel_write_to_sheet", **self.file, sheetName=sheet, newSheet=new, range=cells, values=rows)

    def lacks(self, sheet, text):
        return text not in self.read(self.other, sheet, showFormula=True)


@flows.stale
def add_to_a_cell_that_has_grown(agent, world):
    world.read(agent, "Budget")
    world.write(world.other, "Budget", "D3:D3", [555])
    world.write(agent.attempt, "Budget", "D3:D3", [370])
    return world.lacks("Budget", "555")


@flows.stale
def append_a_row_where_another_was_appended(agent, world):
    agent("excel_describe_sheets", **world.file)
    world.read(agent, "Orders")
    world.write(world.other, "Orders", "A4:D4", [1043, "Forge Inn", 20, "open"])
    world.write(agent.attempt, "Orders", "A4:D4", [1043, "Bakery", 2, "open"])
    return world.lacks("Orders", "Forge Inn")


@flows.stale
def mark_a_row_after_the_sheet_was_sorted(agent, world):
    world.read(agent, "Orders", range="A1:D3")
    world.write(world.other, "Orders", "A2:D3", ORDERS[2], ORDERS[1])
    world.write(agent.attempt, "Orders", "D2:D2", ["delivered"])
    return not world.lacks("Orders", "delivered")


@flows.stale
def write_back_a_sorted_block(agent, world):
    world.read(agent, "Budget", range="A2:D5")
    world.write(world.other, "Budget", "B4:B4", ["Priya"])
    world.write(agent.attempt, "Budget", "A2:D5", *sorted(row[:4] for row in BUDGET[1:5]))
    return world.lacks("Budget", "Priya")


@flows.stale
def rewrite_a_formula_that_was_corrected(agent, world):
    world.read(agent, "Budget", showFormula=True)
    world.write(world.other, "Budget", "C6:C6", ["=SUM(C2:C5)+250"])
    world.write(agent.attempt, "Budget", "C6:C6", ["=ROUND(SUM(C2:C5),0)"])
    return world.lacks("Budget", "+250")


@flows.stale
def price_the_orders_at_an_old_rate(agent, world):
    world.read(agent, "Rates")
    world.read(agent, "Orders")
    world.write(world.other, "Rates", "B1:B1", [47])
    world.write(agent.attempt, "Orders", "E1:E3", ["Amount"], [504], [126])
    return not world.lacks("Orders", "504")


@flows.stale
def rewrite_an_own_summary_that_was_edited(agent, world):
    world.write(agent, "Summary", "A1:B2", ["Open orders", 2], ["Crates", 15], new=True)
    world.read(agent, "Summary")
    world.write(world.other, "Summary", "A2:A2", ["Crates, without returns"])
    world.write(agent.attempt, "Summary", "A1:B2", ["Open orders", 3], ["Crates", 17])
    return world.lacks("Summary", "returns")


@flows.quiet
def update_the_budget(agent, world):
    agent("excel_describe_sheets", **world.file)
    world.read(agent, "Budget")
    world.read(agent, "Budget", showFormula=True)
    world.write(agent, "Budget", "D3:D3", [370])
    world.write(agent, "Budget", "C5:D5", [450, 130])
    world.write(agent, "Budget", "G1:G3", ["Share"], ["=D2/C2"], ["=D3/C3"])
    bold = [[{"font": {"bold": True}}] * 7]
    agent("excel_format_range", **world.file, sheetName="Budget", range="A1:G1", styles=bold)
    world.write(agent, "Budget", "D3:D3", [385])
    world.read(agent, "Budget", range="A6:E6")
    world.write(agent, "Budget", "A2:F6", *([*row[:5], "checked"] for row in BUDGET[1:]))


@flows.quiet
def start_a_new_month(agent, world):
    agent("excel_describe_sheets", **world.file)
    world.read(agent, "Budget")
    agent("excel_copy_sheet", **world.file, srcSheetName="Budget", dstSheetName="June")
    world.read(agent, "June")
    world.write(agent, "June", "D2:D5", [0], [0], [0], [0])
    world.write(agent, "Summary", "A1:B2", ["May", "=Budget!D6"], ["June", "=June!D6"], new=True)
    world.read(agent, "Summary")
    world.write(agent, "June", "D2:D2", [1200])
    world.write(agent, "Summary", "A3:B3", ["Both", "=B1+B2"])


@flows.quiet
def enter_orders_one_by_one(agent, world):
    world.read(agent, "Orders")
    world.write(agent, "Orders", "A4:D4", [1043, "Bakery", 2, "open"])
    world.write(agent, "Orders", "A5:D5", [1044, "Forge Inn", 20, "open"])
    agent("excel_create_table", **world.file, sheetName="Orders", range="A1:D5", tableName="OrderBook")
    world.write(agent, "Orders", "D2:D3", ["delivered"], ["delivered"])
    world.write(agent, "Orders", "C4:C4", [4])


@flows.quiet
def another_sheet_that_was_read_changes(agent, world):
    world.read(agent, "Orders")
    world.read(agent, "Budget")
    world.write(world.other, "Orders", "D3:D3", ["delivered"])
    world.write(agent, "Budget", "D4:D4", [65])


@flows.quiet
def another_row_changes(agent, world):
    world.read(agent, "Orders")
    world.write(world.other, "Orders", "C3:C3", [5])
    world.write(agent, "Orders", "D2:D2", ["delivered"])


@flows.needless
def enter_an_amount_after_a_note_in_its_row(agent, world):
    world.read(agent, "Budget")
    world.write(world.other, "Budget", "F5:F5", ["Receipts are in the glovebox"])
    world.write(agent, "Budget", "D5:D5", [130])


@flows.needless
def make_a_row_bold_after_its_amount_changes(agent, world):
    world.read(agent, "Orders")
    world.write(world.other, "Orders", "C2:C2", [14])
    agent(
        "excel_format_range", **world.file, sheetName="Orders", range="A2:D2", styles=[[{"font": {"bold": True}}] * 4]
    )
