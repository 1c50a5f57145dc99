"""One module for each kind of wheel: layout, declared and editable. Each decides what goes in."""
