"""What every other package stands on: errors, events, processes, files and freshness."""
