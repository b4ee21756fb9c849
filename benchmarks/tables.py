"""Markdown tables."""


def table(header, rows, numbers_from=None):
    """The columns from `numbers_from` on are set flush right."""
    left = len(header) if numbers_from is None else numbers_from
    rule = "|" + "---|" * left + "---:|" * (len(header) - left)
    head, *body = ("| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |" for row in [header, *rows])
    return "\n".join([head, rule, *body])
