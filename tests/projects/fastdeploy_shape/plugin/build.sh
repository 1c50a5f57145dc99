#!/bin/sh
# Written as a vendor would: it knows the SDK's variables, and nothing of polywheel.
set -eu
mkdir -p build
cd build

xtdk() {
  "$CLANG_PATH/bin/clang++" -std=c++11 -O2 -c -fPIC -fxpu-launch-return \
    "--target=$(uname -m)-baidu-linux-gnu" "-I$XRE_INC_DIR" "-I$XDNN_INC_DIR" -I../include "$@"
}

xtdk -fno-builtin --xpu-arch=xpu3 -D__XPU3__ --basename twice ../src/twice.xpu
xtdk -x xpu --xpu-host-only ../src/wrapper.cpp -o wrapper.o
ar rcsD libxpuplugin.a twice.o twice.device.bin.o wrapper.o
