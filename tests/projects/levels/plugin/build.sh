#!/bin/sh
set -eu
cd "$POLYWHEEL_PLUGIN_OUT"
# shellcheck disable=SC2086 # CFLAGS is a list of words.
$CC $CFLAGS -c "$OLDPWD/level.c" -o level.o
ar rcD liblevels.a level.o
