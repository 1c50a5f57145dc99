"""The `[tool.polywheel]` table: its model, its reader and its schema."""
