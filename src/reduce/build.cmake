# One kernel source, compiled once for each instruction set of the target's architecture.
set(kernels ${CMAKE_CURRENT_LIST_DIR}/kernels)
target_sources(plait_objects PRIVATE ${kernels}/scalar.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_sources(plait_objects PRIVATE ${kernels}/avx2.c ${kernels}/avx512.c)
  set_source_files_properties(${kernels}/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(${kernels}/avx512.c PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_sources(plait_objects PRIVATE ${kernels}/neon.c)
endif()
