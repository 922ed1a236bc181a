# One timing loop, and an adapter for each library that it times.
option(PLAIT_BENCH_PEERS "Build the benchmark for Open MPI and gloo too" OFF)
set(PLAIT_BENCH_OPENMPI5 "" CACHE PATH "The prefix of a second Open MPI to build the benchmark for")

add_library(bench_loop OBJECT loop/barrier.c loop/benchmark.c loop/call.c loop/local.c
  loop/measure.c loop/options.c loop/pattern.c loop/report.c loop/round.c loop/tensors.c
  loop/turns.c loop/values.c ${PROJECT_SOURCE_DIR}/src/os/tools/machine.c)
target_include_directories(bench_loop PUBLIC ${PROJECT_SOURCE_DIR}/src
  $<TARGET_PROPERTY:plait,INTERFACE_INCLUDE_DIRECTORIES>)
# As an ordinary include folder, this one would answer C++'s <compare> with the script of that name.
target_compile_options(bench_loop PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_loop PUBLIC m)

# plait is linked statically. That lets plait-bench be shipped by itself, and keeps a libplait.so
# that paired-bench loads from binding to the functions of another build.
function(add_plait_benchmark name main)
  add_executable(${name} programs/${main} adapters/plait.c)
  target_link_libraries(${name} PRIVATE bench_loop plait_static ${CMAKE_DL_LIBS})
endfunction()

add_plait_benchmark(plait-bench plait.c)
add_plait_benchmark(paired-bench paired.c)

add_executable(startup-bench programs/startup.c ${PROJECT_SOURCE_DIR}/src/os/tools/machine.c)
target_include_directories(startup-bench PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(startup-bench PRIVATE plait_static)

add_executable(grow-bench programs/grow.c)
target_include_directories(grow-bench PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(grow-bench PRIVATE plait)

if(PLAIT_BENCH_PEERS)
  enable_language(CXX)
  pkg_check_modules(OPENMPI REQUIRED IMPORTED_TARGET ompi-c)
  find_library(GLOO_LIBRARY gloo REQUIRED)
  target_sources(paired-bench PRIVATE adapters/gloo.cpp)
  target_compile_definitions(paired-bench PRIVATE PLAIT_BENCH_GLOO)
  target_link_libraries(paired-bench PRIVATE ${GLOO_LIBRARY})

  # Adds an MPI to the program `paired`, and makes the program `alone` for that MPI.
  function(add_mpi paired alone mpi)
    target_sources(${paired} PRIVATE adapters/mpi.c)
    target_compile_definitions(${paired} PRIVATE PLAIT_BENCH_MPI)
    target_link_libraries(${paired} PRIVATE ${mpi})
    # The loop asks plait for the names of dtypes. By taking them from the archive, this program
    # loads none of plait's dependencies at start-up.
    add_executable(${alone} programs/mpi.c adapters/mpi.c)
    target_link_libraries(${alone} PRIVATE bench_loop $<TARGET_FILE:plait_static> Threads::Threads ${mpi})
    add_dependencies(${alone} plait_static)
  endfunction()

  add_mpi(paired-bench openmpi-bench PkgConfig::OPENMPI)
  if(PLAIT_BENCH_OPENMPI5)
    add_library(openmpi5 INTERFACE IMPORTED)
    target_include_directories(openmpi5 INTERFACE ${PLAIT_BENCH_OPENMPI5}/include)
    # A process has one copy of each library, so plait gets this prefix's OpenSSL and PMIx too. These
    # are linker flags because CMake would warn of that. The system's gloo can't load beside them.
    target_link_libraries(openmpi5 INTERFACE
      -Wl,${PLAIT_BENCH_OPENMPI5}/lib/libmpi.so,-rpath,${PLAIT_BENCH_OPENMPI5}/lib)
    add_plait_benchmark(paired5-bench paired.c)
    add_mpi(paired5-bench openmpi5-bench openmpi5)
  endif()
endif()
