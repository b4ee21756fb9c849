"""The audit log for people: its entries, and the HTML page of them."""
