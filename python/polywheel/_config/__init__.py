"""The `[tool.polywheel]` table: its model, its reader and its schema.

Each key is declared once, as a field in `model` or in one of the `*_tables` modules. `load` reads
pyproject.toml, `decode` checks each value against its field's type, and `checks` holds the rules
that types cannot state. `schema` and docs/reference.md are made from the same fields.
"""
