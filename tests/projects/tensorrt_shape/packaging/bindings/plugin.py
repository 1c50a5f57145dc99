"""The API for writing plugins, which only the full runtime has."""
