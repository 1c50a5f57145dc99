"""The audit's checks, a module for each.

A module's `check` looks at an `AuditedWheel` and adds what is wrong with it to a `Findings`.
`audit.run_checks` calls them in order. To check something new about a binary, add a field to `Elf`.
"""
