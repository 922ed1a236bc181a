# libplait_mpi.so, libplait_mpi.a and their example. MPI_C_COMPILER chooses among several MPIs.
option(PLAIT_WITH_MPI "Build libplait_mpi, if an MPI is found" ON)
if(SKBUILD OR NOT PLAIT_WITH_MPI)
  return()
endif()
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Without MPI, libplait_mpi is not built")
  return()
endif()

add_library(plait_mpi_objects OBJECT mpi/net_plugin.c mpi/channel.c
  mpi/create.c mpi/error.c mpi/mpi_link.c)
target_include_directories(plait_mpi_objects PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(plait_mpi_objects PRIVATE plait_internal MPI::MPI_C)

add_library(plait_mpi SHARED $<TARGET_OBJECTS:plait_mpi_objects> mpi/shared_only.c)
add_library(plait_mpi_static STATIC $<TARGET_OBJECTS:plait_mpi_objects>)
add_library(plait::mpi ALIAS plait_mpi)
set_target_properties(plait_mpi PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
set_target_properties(plait_mpi_static PROPERTIES OUTPUT_NAME plait_mpi)
target_link_libraries(plait_mpi PUBLIC plait MPI::MPI_C PRIVATE $<BUILD_INTERFACE:plait_internal>)
target_link_libraries(plait_mpi_static PUBLIC plait_static MPI::MPI_C)

if(PLAIT_BUILD_EXAMPLES)
  add_executable(example-heat examples/mpi/heat.c)
  set_target_properties(example-heat PROPERTIES OUTPUT_NAME heat
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
  target_link_libraries(example-heat PRIVATE plait_mpi m)
endif()
