# What a wheel holds besides Python: the extension, with the library linked into it, and the tools.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI ${sources})
target_compile_definitions(_core PRIVATE PY_SSIZE_T_CLEAN)
target_link_libraries(_core PRIVATE plait_static plait_internal)
install(TARGETS _core DESTINATION plait COMPONENT python)

foreach(tool plait-run plait-bench plait-info)
  install(TARGETS ${tool} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endforeach()
