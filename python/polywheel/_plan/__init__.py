"""Makes every decision of a build, before any step runs."""
