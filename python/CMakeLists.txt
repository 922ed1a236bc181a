# What a wheel holds besides the package's own files: the extension, with the library linked into
# it, the tools, and what PyTorch and JAX need. cmake/install.cmake adds what C programs need.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI ${sources})
# No format has a # in it: built with the headers of Python 3.13, those would fail on older releases.
# The PyTorch backend is linked against the extension later. So the extension has the whole library,
# and a soname by which the backend finds it wherever it was loaded from.
target_link_libraries(_core PRIVATE plait_objects plait_internal)
target_link_options(_core PRIVATE LINKER:-soname,plait_core.so)
install(TARGETS _core DESTINATION plait)

# What jaxlib loads in place of an MPI library. It is loaded after the extension, and uses that.
file(GLOB sources CONFIGURE_DEPENDS xla_mpi/*.c)
add_library(plait_xla_mpi MODULE ${sources})
target_include_directories(plait_xla_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(plait_xla_mpi SYSTEM PRIVATE ${PLAIT_DLPACK_INCLUDE_DIR})
target_link_libraries(plait_xla_mpi PRIVATE Threads::Threads)
# CMake does not link a module as a library.
target_link_options(plait_xla_mpi PRIVATE LINKER:--no-as-needed $<TARGET_FILE:_core>)
add_dependencies(plait_xla_mpi _core)
install(TARGETS plait_xla_mpi DESTINATION plait/_xla)

foreach(tool plait-run plait-bench plait-info plait-status)
  install(TARGETS ${tool} DESTINATION ${SKBUILD_SCRIPTS_DIR})
endforeach()

install(FILES plait_torch_entry.py plait_replace_gloo.py plait_ray_hook.py plait_replace_jax.py
  plait_replace_jax.pth DESTINATION .)

set(PLAIT_TORCH_PREBUILT "" CACHE PATH "A folder of modules that plait.torch.prebuild has built")
if(PLAIT_TORCH_PREBUILT)
  install(DIRECTORY ${PLAIT_TORCH_PREBUILT}/ DESTINATION plait/torch/prebuilt)
endif()

set(PLAIT_NOTICES "" CACHE PATH "A folder with the notices of the libraries that are linked in")
if(PLAIT_NOTICES)
  install(DIRECTORY ${PLAIT_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
