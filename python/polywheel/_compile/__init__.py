"""The compile engine, which turns a graph of sources into shared libraries.

`engine` holds the entry points, `model` their input, and `update` the sequence of one build.

- `drivers/` holds all that is specific to a compiler. No other code here names a compiler.
- `commands/` derives each compile and link from the graph.
- `dependencies/` records what each job read, and decides which jobs are stale.
- `headers/` makes a framework's headers cheaper to compile.
- `run/` runs the stale jobs through ninja and the compiler caches, within CPU and memory limits.
- `report/` keeps the timeline of a build and draws it.
"""
