"""Python interpreters, and the environments that uv makes for them."""
