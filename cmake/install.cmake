# What `cmake --install` gives: libraries, headers, tools, a CMake package and pkg-config files.
# They find each other by relative paths, so the prefix may be chosen late or moved.
option(PLAIT_INSTALL "Make the rules of cmake --install" ${top_level})
if(NOT PLAIT_INSTALL)
  return()
endif()
if(SKBUILD)
  # In a wheel, the prefix is the Python package's folder.
  set(CMAKE_INSTALL_LIBDIR plait/lib)
  set(CMAKE_INSTALL_INCLUDEDIR plait/include)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/package)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)

# Each is an export of its own, so that a user needs only the dependencies of those that it names.
function(install_library target export)
  install(TARGETS ${target} EXPORT ${export} LIBRARY ${link_option}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${export} NAMESPACE plait:: DESTINATION ${package_folder})
endfunction()

function(install_pkg_config name)
  set(here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH include_from_here ${here} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/${name}.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

if(SKBUILD)
  # A wheel has no static library, and brings the DLPack header.
  file(REAL_PATH ${PLAIT_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h dlpack_header)
  install(FILES ${dlpack_header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dlpack RENAME dlpack.h)
  set(dlpack_for_cmake "\${CMAKE_CURRENT_LIST_DIR}/../../../include")
  set(dlpack_for_pkg_config "\${includedir}")

  # It cannot hold symbolic links, so the library has its soname, and a linker script leads to it.
  set_property(TARGET plait PROPERTY VERSION)
  file(GENERATE OUTPUT ${generated}/libplait.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:plait>)\n")
  install(FILES ${generated}/libplait.so TYPE LIB)
  set(link_option NAMELINK_SKIP)
else()
  # What a user of the static library must link too, by pkg-config's names.
  set(static_modules libuv)
  get_target_property(definitions plait_internal INTERFACE_COMPILE_DEFINITIONS)
  if("PLAIT_HAVE_OPENSSL" IN_LIST definitions)
    string(APPEND static_modules " libssl libcrypto")
  endif()
  if("PLAIT_HAVE_HIREDIS" IN_LIST definitions)
    string(APPEND static_modules " hiredis")
  endif()
  set(static_flags "-pthread -lm -ldl")
  install_library(plait_static plait-static)
  set(dlpack_for_cmake ${PLAIT_DLPACK_INCLUDE_DIR})
  set(dlpack_for_pkg_config ${PLAIT_DLPACK_INCLUDE_DIR})

  foreach(tool plait-run plait-info plait-status plait-bench)
    if(TARGET ${tool})
      install(PROGRAMS $<TARGET_FILE:${tool}> TYPE BIN)
    endif()
  endforeach()
endif()

install_library(plait plait-shared)
install_pkg_config(plait)
install(FILES include/plait/plait.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/plait)
if(TARGET plait_mpi)
  set_target_properties(plait_mpi PROPERTIES EXPORT_NAME mpi)
  set_target_properties(plait_mpi_static PROPERTIES EXPORT_NAME mpi_static)
  install_library(plait_mpi plait-mpi)
  install_library(plait_mpi_static plait-mpi_static)
  install_pkg_config(plait-mpi)
  install(FILES include/plait/plait_mpi.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/plait)
endif()

configure_file(cmake/plait-config.cmake.in ${generated}/plait-config.cmake @ONLY)
write_basic_package_version_file(${generated}/plait-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/plait-config.cmake ${generated}/plait-config-version.cmake
  DESTINATION ${package_folder})
