# The Python package, which is complete in python/ of the build folder.
set(PYBIND11_NOPYTHON ON)
find_package(Python3 3.11 COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG QUIET)
if(NOT Python3_FOUND OR NOT pybind11_FOUND OR CMAKE_CROSSCOMPILING)
  message(WARNING "The Python package is left out: it needs Python 3.11 or later with its headers, and pybind11")
  return()
endif()

set(root ${PROJECT_BINARY_DIR}/python)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
Python3_add_library(shardgrad_python MODULE WITH_SOABI ${sources})
shardgrad_private_settings(shardgrad_python)
shardgrad_cold(shardgrad_python)
target_link_libraries(shardgrad_python PRIVATE shardgrad::shardgrad pybind11::headers nlohmann_json::nlohmann_json)
# Other modules in the process have their own copies of libraries that we use. Plug-ins find it by this name.
target_link_options(shardgrad_python PRIVATE LINKER:-soname,libshardgrad_python.so
                    LINKER:-Bsymbolic,--version-script=${PROJECT_SOURCE_DIR}/apps/capi/exports.map)
set_target_properties(shardgrad_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${root}/shardgrad
                      CXX_VISIBILITY_PRESET hidden)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} shardgrad/*.py shardgrad/*.pyi)
foreach(file IN LISTS files ITEMS shardgrad/py.typed pyproject.toml backend.py)
  add_custom_command(OUTPUT ${root}/${file} DEPENDS ${file}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${root}/${file})
  list(APPEND copies ${root}/${file})
endforeach()
add_custom_command(OUTPUT ${root}/shardgrad/__init__.pyi DEPENDS shardgrad_python make_stub.py ${copies}
                   COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_stub.py ${root}/shardgrad)
add_custom_target(python_package ALL DEPENDS ${root}/shardgrad/__init__.pyi)

# Where Python looks within a prefix. Debian's has folders of its own in the system's two.
set(library lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR})
install(CODE "set(python_folder ${library}/site-packages)")
if(Python3_SITELIB MATCHES "dist-packages")
  install(CODE "if(CMAKE_INSTALL_PREFIX MATCHES \"/usr/?$\")
                  set(python_folder lib/python3/dist-packages)
                elseif(CMAKE_INSTALL_PREFIX MATCHES \"/usr/local/?$\")
                  set(python_folder ${library}/dist-packages)
                endif()")
endif()
install(DIRECTORY ${root}/shardgrad DESTINATION "\${python_folder}" PATTERN __pycache__ EXCLUDE PATTERN *.so EXCLUDE)
install(TARGETS shardgrad_python DESTINATION "\${python_folder}/shardgrad")

foreach(command sweep report)
  configure_file(command.in shardgrad-${command} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/shardgrad-${command} TYPE BIN)
endforeach()
