find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

set(sources engine.cpp hooks.cpp model.cpp module.cpp)
nanobind_add_module(godwit_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
godwit_join(godwit_python ${sources})
target_link_libraries(godwit_python PRIVATE godwit_api)
target_link_options(godwit_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
target_compile_definitions(godwit_python PRIVATE GODWIT_VERSION="${PROJECT_VERSION}")

# With PYTHONPATH at its parent, this folder is the package as a wheel would install it.
set(package ${PROJECT_BINARY_DIR}/site/godwit)
set_target_properties(godwit_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/godwit ${package}/bin/godwit SYMBOLIC)
file(GLOB modules ../godwit/*.py*)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
