#!/bin/bash
# Stands for a CMake build of the compiler. It notes what it was given, for the tests to read.
set -euo pipefail

given="$CMAKE_ARGS; $(cd ../third_party && echo *); ${LLVM_SYSPATH:+LLVM}"
given+="${USE_FLAGTREE_MLIR_BUILD:+ from a wheel}${SOC_VERSION:+; $SOC_VERSION}"
read -ra compiler <<<"$CC"
"${compiler[@]}" -shared -fPIC -I../third_party/ir "-DGIVEN=\"$given\"" compiler.c \
    -o "$POLYWHEEL_PLUGIN_OUT/compiler.so"
printf '#!/bin/sh\necho %s\n' "$POLYWHEEL_BACKEND" >"$POLYWHEEL_PLUGIN_OUT/triton-opt"
