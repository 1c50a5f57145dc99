# Sets device_files for Kunlunxin, with the XTDK's clang.
set(arch "$ENV{POLYWHEEL_ARCHS}")
if(NOT arch MATCHES "^xpu[0-9]$")
  message(FATAL_ERROR "polywheel-ops builds one XPU arch at a time, and was given '${arch}'")
endif()
string(TOUPPER "__${arch}__" arch_macro)
set(compile "$ENV{CLANG_PATH}/bin/clang++" -std=c++11 -O2 -c -fPIC -fxpu-launch-return
            --target=${CMAKE_SYSTEM_PROCESSOR}-baidu-linux-gnu "-I$ENV{XRE_INC_DIR}")

# A kernel takes no -o. It leaves a host stub and its device code, both named by --basename.
add_custom_command(
  OUTPUT gather_blocks.o gather_blocks.device.bin.o
  COMMAND ${compile} -fno-builtin --xpu-arch=${arch} -D${arch_macro} --basename gather_blocks
          "${source}/src/xpu/gather_blocks.xpu"
  DEPENDS src/xpu/gather_blocks.xpu
  VERBATIM)
add_custom_command(
  OUTPUT launch.o
  COMMAND ${compile} -x xpu --xpu-host-only "-I${source}/include" "${source}/src/xpu/launch.cpp"
          -o launch.o
  DEPENDS src/xpu/launch.cpp include/polywheel_ops.h
  VERBATIM)
set(device_files gather_blocks.o gather_blocks.device.bin.o launch.o)
