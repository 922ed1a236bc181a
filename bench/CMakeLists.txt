# One timing loop, linked with an adapter for each library.
option(PLAIT_BENCH_PEERS "Build the benchmark for Open MPI and gloo too" OFF)
set(PLAIT_BENCH_OPENMPI5 "" CACHE PATH "The prefix of a second Open MPI to build the benchmark for")

add_library(bench_loop OBJECT loop/call.c loop/local.c loop/main.c loop/measure.c loop/barrier.c
  loop/options.c loop/pattern.c loop/report.c loop/values.c)
target_include_directories(bench_loop PUBLIC ${PROJECT_SOURCE_DIR}/src
  $<TARGET_PROPERTY:plait,INTERFACE_INCLUDE_DIRECTORIES>)
# As an ordinary include folder, this one would answer C++'s <compare> with the script of that name.
target_compile_options(bench_loop PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_loop PUBLIC m)

# Static, so that it can be shipped by itself.
add_executable(plait-bench adapters/plait.c)
target_link_libraries(plait-bench PRIVATE bench_loop plait_static)

# The loop asks plait for the names of dtypes. By taking them from the archive, a peer
# loads none of plait's dependencies at start-up.
function(add_peer_benchmark name adapter)
  add_executable(${name} adapters/${adapter})
  target_link_libraries(${name} PRIVATE bench_loop $<TARGET_FILE:plait_static> Threads::Threads ${ARGN})
  add_dependencies(${name} plait_static)
endfunction()

if(PLAIT_BENCH_PEERS)
  enable_language(CXX)
  pkg_check_modules(OPENMPI REQUIRED IMPORTED_TARGET ompi-c)
  find_library(GLOO_LIBRARY gloo REQUIRED)
  add_peer_benchmark(openmpi-bench mpi.c PkgConfig::OPENMPI)
  add_peer_benchmark(gloo-bench gloo.cpp ${GLOO_LIBRARY})
endif()
if(PLAIT_BENCH_OPENMPI5)
  add_peer_benchmark(openmpi5-bench mpi.c ${PLAIT_BENCH_OPENMPI5}/lib/libmpi.so)
  target_include_directories(openmpi5-bench SYSTEM PRIVATE ${PLAIT_BENCH_OPENMPI5}/include)
endif()
