"""Scripts that run in test and editable environments, where polywheel is not installed."""
