# What a wheel holds besides the package's own files: the extension, with the library linked into
# it, the tools, and what the PyTorch backend needs.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI ${sources})
target_compile_definitions(_core PRIVATE PY_SSIZE_T_CLEAN)
# The PyTorch backend is linked against the extension later. So the extension has the whole library,
# and a soname by which the backend finds it wherever it was loaded from.
target_link_libraries(_core PRIVATE plait_objects plait_internal)
target_link_options(_core PRIVATE LINKER:-soname,plait_core.so)
install(TARGETS _core DESTINATION plait COMPONENT python)

foreach(tool plait-run plait-bench plait-info)
  install(TARGETS ${tool} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endforeach()

install(FILES plait_torch_entry.py plait_replace_gloo.py DESTINATION . COMPONENT python)
install(FILES ../include/plait/plait.h DESTINATION plait/include/plait COMPONENT python)
file(REAL_PATH ${PLAIT_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h dlpack_header)
install(FILES ${dlpack_header} DESTINATION plait/include/dlpack RENAME dlpack.h COMPONENT python)

set(PLAIT_TORCH_PREBUILT "" CACHE PATH "A folder of modules that plait.torch.prebuild has built")
if(PLAIT_TORCH_PREBUILT)
  install(DIRECTORY ${PLAIT_TORCH_PREBUILT}/ DESTINATION plait/torch/prebuilt COMPONENT python)
endif()
