"""The audit's checks, a module for each.

A module's `check` looks at an `AuditedWheel` and adds what is wrong with it to a `Findings`.
`audit.run_checks` calls them in order. What a check needs to know of a binary is a field of `Elf`.
"""
