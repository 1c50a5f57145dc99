#!/bin/sh
set -eu
"$VENDOR_CC" -fPIC "-DCHIP=\"$POLYWHEEL_ARCHS\"" -c kernels.c -o "$POLYWHEEL_PLUGIN_OUT/kernels.o"
ar rcsD "$POLYWHEEL_PLUGIN_OUT/libkernels.a" "$POLYWHEEL_PLUGIN_OUT/kernels.o"
