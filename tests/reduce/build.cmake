# The AVX-512 source once more, for processors that have only AVX2.
add_library(emulated_kernels INTERFACE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_library(emulated_avx512 STATIC ${CMAKE_CURRENT_LIST_DIR}/emulated/avx512.c)
  target_compile_options(emulated_avx512 PRIVATE -O1 -mavx2 -mf16c -Wno-psabi -fno-sanitize=all)
  target_link_libraries(emulated_avx512 PRIVATE plait_internal)
  target_link_libraries(emulated_kernels INTERFACE emulated_avx512)
endif()
target_link_libraries(test-reduce PRIVATE emulated_kernels)

add_executable(reduce-driver EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/standalone/driver.c
  ${CMAKE_CURRENT_LIST_DIR}/reducers.c ${CMAKE_CURRENT_LIST_DIR}/agreement.c)
target_include_directories(reduce-driver PRIVATE .)
target_link_libraries(reduce-driver PRIVATE emulated_kernels plait_static plait_internal)
