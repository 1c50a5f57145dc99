"""Makes the wheels that the plan names.

`kinds` turns each planned wheel into a draft, with the help of `stage` and `metadata`. `make`
takes every draft down one path: stage, `audit`, `pack`, `publish`, and retire what it replaces.
"""
