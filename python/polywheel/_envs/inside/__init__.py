"""Code that runs inside test and editable environments, where polywheel is not installed."""
