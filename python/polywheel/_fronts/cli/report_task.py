"""The `report` task."""

from __future__ import annotations

from invoke.context import Context as InvokeContext
from invoke.tasks import task

from polywheel._fronts.boundary import boundary, optional_project


@task(
    help={
        "backend": "Draw this backend's last build. The default is the last of any.",
        "output": "Where to write the page. The default is build/polywheel/report.html.",
    },
    auto_shortflags=False,
)
def report(_: InvokeContext, backend: str | None = None, output: str | None = None) -> None:
    """Draw the last build as an HTML timeline, and print the page's path."""
    with boundary() as ctx:
        from polywheel._base import files
        from polywheel._compile.report.analysis import advise
        from polywheel._compile.report.html import last_timeline, page

        ctx, project = optional_project(ctx)
        # A setup.py that uses the drop-in has no config, and builds under the current folder.
        work = project.work if project else ctx.expand("build/polywheel")
        backend_folders = [work / backend.lower()] if backend else list(work.glob("*"))
        timeline = last_timeline(ctx, backend_folders)
        path = ctx.expand(output) if output else work / "report.html"
        files.write(path, page(timeline))
        advice = advise(timeline)
        ctx.report.note(f"the setting that would help most: {advice.spelled}. {advice.why}")
        print(path)


TASKS = [report]
