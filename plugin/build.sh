#!/bin/sh
# polywheel runs this in plugin/, once per arch. It keeps the work folder for as long as the
# variables and tools stay the same, so an edit to one kernel compiles that kernel alone.
set -eu

work=$POLYWHEEL_PLUGIN_WORK
if [ ! -f "$work/build.ninja" ]; then
  cmake -S . -B "$work" -G Ninja
fi
# Called directly: the cmake command of a Python environment starts an interpreter first.
ninja -C "$work" -j "$MAX_JOBS"
cp "$work/libpolywheel_ops_kernels.a" "$POLYWHEEL_PLUGIN_OUT/"
