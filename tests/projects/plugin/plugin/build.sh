#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
read -ra flags <<<"$CFLAGS"
$CC "${flags[@]}" -c kernel.c -o "$POLYWHEEL_PLUGIN_WORK/kernel.o"
ar rcsD "$POLYWHEEL_PLUGIN_OUT/libkernels.a" "$POLYWHEEL_PLUGIN_WORK/kernel.o"
