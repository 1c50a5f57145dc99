#!/bin/sh
# Stands for a vendor's build, which leaves each library under a full version with two links.
set -eu
mkdir -p "$POLYWHEEL_PLUGIN_OUT/lib"
for module in infer infer_lean infer_dispatch; do
  library="$POLYWHEEL_PLUGIN_OUT/lib/lib$module.so"
  $CC -shared -fPIC -DRUNTIME="$module" -Wl,-soname,"lib$module.so.10" -o "$library.10.1" runtime.c
  ln -sf "lib$module.so.10.1" "$library.10"
  ln -sf "lib$module.so.10" "$library"
done
