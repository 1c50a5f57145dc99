#!/bin/sh
set -eu
# shellcheck disable=SC2086 # Both hold several words.
$CC $CFLAGS -c kernel.c -o "$POLYWHEEL_PLUGIN_OUT/kernel.o"
ar rcsD "$POLYWHEEL_PLUGIN_OUT/libkernel.a" "$POLYWHEEL_PLUGIN_OUT/kernel.o"
