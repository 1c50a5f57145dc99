"""`polywheel.lock`, which pins each toolchain to exact files.

`lockfile` is the file's format. `pins` looks pins up and records them during a fetch, and
`update` does the work of the `lock` task.
"""
