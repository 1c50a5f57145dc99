"""Makes every decision of a build, before any step runs.

A front fills in a `Request` (request.py). Once the fetch step has finished its downloads, the
`Planner` (planner.py) turns it into a `Target` (model.py), which the steps only read.
"""
