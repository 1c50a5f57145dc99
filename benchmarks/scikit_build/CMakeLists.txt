cmake_minimum_required(VERSION 3.26)
project(scatter_peer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import torch; print(torch.utils.cmake_prefix_path)"
  OUTPUT_VARIABLE torch_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(Torch REQUIRED PATHS "${torch_prefix}")

foreach(op version scatter segment_csr segment_coo)
  file(GLOB sources csrc/${op}.cpp csrc/cpu/${op}_cpu.cpp)
  python_add_library(_${op}_cpu MODULE WITH_SOABI ${sources})
  target_include_directories(_${op}_cpu PRIVATE csrc)
  target_compile_definitions(_${op}_cpu PRIVATE WITH_PYTHON AT_PARALLEL_OPENMP)
  target_compile_options(_${op}_cpu PRIVATE -O3 -fwrapv -fopenmp -Wno-sign-compare)
  target_link_libraries(_${op}_cpu PRIVATE ${TORCH_LIBRARIES})
  install(TARGETS _${op}_cpu DESTINATION torch_scatter)
endforeach()
