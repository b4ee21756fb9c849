"""A fake whose data is rows in tables, with the usual REST routes."""

from benchmarks.field.backends import rest


class Tables(rest.Api):
    """`rows` holds each table's rows by key. A subclass handles its own routes, and leaves the usual ones to this."""

    #: The names of a row's key and of its two times.
    key_field, created_field, updated_field = "id", "created_at", "updated_at"

    def __init__(self, **defaults):
        """Each argument is a table, with what a new row of it holds."""
        super().__init__()
        self._defaults, self._last_key = defaults, 100
        self.rows = {table: {} for table in defaults}

    def new_key(self, table, fields):
        self._last_key += 1
        return self._last_key

    def add(self, table, /, **fields):
        key, moment = fields.get(self.key_field) or self.new_key(table, fields), self.now()
        times = {name: moment for name in (self.created_field, self.updated_field) if name}
        self.rows[table][str(key)] = {self.key_field: key, **self._defaults[table], **fields, **times}
        return self.row(table, key)

    def row(self, table, key):
        return self.rows[table][str(key)]

    def has(self, table, key):
        return str(key) in self.rows[table]

    def where(self, table, /, **fields):
        return [row for row in self.rows[table].values() if fields.items() <= row.items()]

    def edit(self, table, key, /, **fields):
        self.row(table, key).update(fields, **({self.updated_field: self.now()} if self.updated_field else {}))
        return self.row(table, key)

    def remove(self, table, key):
        del self.rows[table][str(key)]

    def lacks(self, text):
        return text not in str(self.rows)

    def handle(self, method, path, query, body):
        match method, path:
            case "GET", [table]:
                return self.where(table)
            case "POST", [table]:
                return self.add(table, **body)
            case "GET", [table, key]:
                return self.row(table, key)
            case "PUT" | "PATCH", [table, key]:
                return self.edit(table, key, **body)
            case "DELETE", [table, key]:
                return self.remove(table, key)
        raise KeyError(path)
