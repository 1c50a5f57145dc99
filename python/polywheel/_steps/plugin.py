"""The plugin step: runs the project's or a vendor's build script when its inputs have changed."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from polywheel._base import files, globs, process, state
from polywheel._base.context import Context
from polywheel._base.errors import BuildError
from polywheel._base.freshness import Digests, Stamp
from polywheel._base.state import key_of
from polywheel._compile.engine import script_variables
from polywheel._config.model import PluginTable
from polywheel._plan import build_files
from polywheel._plan.model import PluginRun, Target
from polywheel._steps import script
from polywheel._steps.plugin_scratch import Scratch, own_files
from polywheel._steps.removal import checked_out_dir
from polywheel._steps.step import Step, running

_FAILURE = re.compile(r"\berror:|make\S*: \*\*\* |ninja: build stopped|CMake Error")
_DIAGNOSTIC = re.compile(r"([^\s:(][^:(]*)([:(]\d+[:)].*\b(?:error|note)\b.*)")


def plugin(ctx: Context, target: Target, hook_variables: dict[str, str]) -> None:
    table = target.project.settings.plugin
    with running(ctx, "plugin", target.id, target.work) as step:
        if not table or not target.plugin_runs:
            step.status = "skipped: there is no plugin script for this backend"
            return
        digests = Digests(ctx, target.graph.work / "plugin" / "digests.json")
        job = _Job(step, target, table, digests)
        for run in target.plugin_runs:
            job.bring_up_to_date(run, run.variables | hook_variables)
        digests.save()


class _Job:
    def __init__(self, step: Step, target: Target, table: PluginTable, digests: Digests) -> None:
        self._step = step
        self._ctx = step.ctx
        self._target = target
        self._project = target.project
        self._table = table
        self._digests = digests
        self._sources = self._read_sources()
        self._budget: dict[str, str] | None = None

    def _read_sources(self) -> dict[str, str]:
        names, _ = build_files.listing(self._ctx, self._project, self._table)
        root, own = self._project.root, own_files(self._ctx, self._project)
        return {n: self._digests.of(os.path.join(root, n)) for n in names if n not in own}

    def bring_up_to_date(self, run: PluginRun, variables: dict[str, str]) -> None:
        # PATH differs from shell to shell. The programs that the script finds on it are tracked.
        setup = {name: key_of(text) for name, text in variables.items() if name != "PATH"}
        named = filter(None, (self._table.script, self._table.out_dir))
        places = [self._ctx.expand(path, self._project.root) for path in named]
        setup |= run.identities | {"the plugin table": key_of(places, sorted(run.outputs))}
        setup |= {str(program): self._digests.of(program) for program in run.programs}
        if run.prebuilt:
            setup = {str(path): self._digests.of(path) for path in _files_in(run.prebuilt)}
        record = run.out.with_name("stamp.json")
        stamp = Stamp(self._ctx, record, self._digests, setup | self._sources)
        reason = stamp.why_stale()
        if reason is None:
            return
        several = len(self._target.plugin_runs) > 1
        self._step.starting(f"{run.archs[0].name}: {reason}" if several else reason)
        stamp.forget()
        files.fresh_folder(run.out)
        if run.prebuilt:
            self._ctx.report.note(f"using the prebuilt plugin {run.prebuilt}")
            self._take_prebuilt(run.prebuilt, run)
        else:
            self._run_script(run, variables, key_of(setup))
        self._check_outputs(run)
        Stamp(self._ctx, record, self._digests, setup | self._sources).record(_files_in(run.out))

    def _run_script(self, run: PluginRun, variables: dict[str, str], setup: str) -> None:
        ctx, project, target = self._ctx, self._project, self._target
        for pattern in self._table.inputs:
            if not globs.expand(project.root, pattern):
                ctx.report.warn(f"tool.polywheel.plugin.inputs: nothing matches {pattern}")
        path = build_files.script_path(ctx, project, self._table)
        out_dir = checked_out_dir(ctx, project)
        if out_dir:
            files.fresh_folder(out_dir)
        if self._budget is None:
            self._budget = script_variables(ctx, target.graph, self._sources)
        env = {**ctx.env, **self._budget, **variables, "PATH": target.variables["PATH"]}
        scratch = Scratch(ctx, target, run, self._table)
        with scratch.used(setup, self._sources) as kept:
            done = process.run(
                ctx,
                script.command(path),
                cwd=path.parent,
                env=env | {"PWD": str(path.parent)},
                what=f"the plugin script {self._table.script}",
                hint="its output is above; correct the cause and run the step again",
                watch=lambda line: self._show_diagnostic(line, path.parent, out_dir),
            )
        if kept and _FAILURE.search(done.output):
            # A script with no `set -e` goes on after an error, and hands over its last result.
            ctx.report.warn(
                f"{self._table.script} printed an error but exited with status 0, "
                "so it runs again without its intermediate files"
            )
            scratch.distrust()
            files.fresh_folder(run.out)
            self._run_script(run, variables, setup)
            return
        if out_dir:
            self._copy_out(out_dir, run)
        self._adopt_leftovers()

    def _show_diagnostic(self, line: str, *folders: Path | None) -> None:
        """`folders` are those in which the script may have run the compiler."""
        found = _DIAGNOSTIC.fullmatch(line)
        for folder in folders:
            if found and folder and os.path.isfile(source := os.path.normpath(folder / found[1])):
                self._ctx.report.output(source + found[2])
                return

    def _copy_out(self, out_dir: Path, run: PluginRun) -> None:
        for output in run.outputs:
            made = out_dir / output.relative_to(run.out)
            if made.exists():
                _copy(made, output)

    def _take_prebuilt(self, prebuilt: Path, run: PluginRun) -> None:
        if prebuilt.is_dir():
            _copy(prebuilt, run.out)
            return
        named = [output for output in run.outputs if output.name == prebuilt.name]
        only = run.outputs if len(run.outputs) == 1 else ()
        _copy(prebuilt, (*named, *only, run.out / prebuilt.name)[0])

    def _check_outputs(self, run: PluginRun) -> None:
        missing = [str(path.relative_to(run.out)) for path in run.outputs if not _files_in(path)]
        if not missing:
            return
        maker = f"the plugin script {self._table.script} exited with status 0 but"
        log = self._ctx.log
        tail = log.read_text(errors="replace").splitlines()[-20:] if log else []
        raise BuildError(
            f"{'the prebuilt plugin' if run.prebuilt else maker} left no {', '.join(missing)}",
            details=[*tail, f"log: {log}"],
            hint=f"write the outputs under {self._table.out_dir or '$POLYWHEEL_PLUGIN_OUT'}, "
            "or correct `outputs` and `out-dir` in tool.polywheel.plugin",
        )

    def _adopt_leftovers(self) -> None:
        """Take what the script wrote in its own folder as seen, or it would run every time.

        A source that appeared or changed meanwhile may be the user's edit, so it is not adopted.
        """
        record = self._target.graph.work / "plugin" / "leftovers.json"
        leftovers = state.load(self._ctx, record, set[str]) or set()
        for name in own_files(self._ctx, self._project):
            self._sources.pop(name, None)
        for name, digest in self._read_sources().items():
            if name in leftovers or (
                name not in self._sources and not build_files.SOURCE.search(name)
            ):
                leftovers.add(name)
                self._sources[name] = digest
        state.save(record, leftovers)


def _files_in(path: Path) -> list[Path]:
    if path.is_dir():
        return [path / name for name in globs.walk(path)]
    return [path] if path.is_file() else []


def _copy(source: Path, destination: Path) -> None:
    for file in _files_in(source):
        copy = destination / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
