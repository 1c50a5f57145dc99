"""What every other package builds on: errors, events, processes, files, stamps and the store."""
