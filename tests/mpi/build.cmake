# No file here is named test_*.c, since those would be built without MPI too.
if(NOT TARGET plait_mpi_static)
  return()
endif()
add_library(test_mpirun OBJECT mpi/profiling.c mpi/mpirun.c)
target_compile_definitions(test_mpirun PRIVATE PLAIT_MPIEXEC="${MPIEXEC_EXECUTABLE}")
target_link_libraries(test_mpirun PUBLIC test_helpers plait_mpi_static)

add_executable(test-mpi mpi/creation.c mpi/transport.c)
target_link_libraries(test-mpi PRIVATE test_mpirun)
add_test(NAME mpi COMMAND test-mpi)

add_executable(test-mpi-faults mpi/faults.c faults_startup/attempt.c faults_startup/fault_injector.c)
link_wrappers(test-mpi-faults ${CMAKE_CURRENT_SOURCE_DIR}/faults_startup/fault_injector.c)
target_link_libraries(test-mpi-faults PRIVATE test_mpirun redirect)
add_test(NAME mpi_faults COMMAND test-mpi-faults --jobs 2)

# The tests of the public interface once more, for tests/suites/mpi.sh.
get_target_property(sources test-api SOURCES)
get_target_property(libraries test-api LINK_LIBRARIES)
add_executable(test-api-over-mpi EXCLUDE_FROM_ALL mpi/over_mpi.c ${sources})
target_link_libraries(test-api-over-mpi PRIVATE test_mpirun ${libraries})
target_link_options(test-api-over-mpi PRIVATE
  LINKER:--wrap=start_ranks,--wrap=finish_ranks,--wrap=run_ranks,--wrap=plait_comm_create)
