# shardgrad_add_model(NAME sources...) builds the plug-in NAME.so, as the target NAME_plugin.
#
# A plug-in links none of Shardgrad, and calls that of the program that loads it. Python's module and the C library
# may have been loaded privately, so it names them as auxiliary filters, which need not exist.
function(shardgrad_add_model name)
  set(target ${name}_plugin)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" CXX_VISIBILITY_PRESET hidden)
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS COMPILE_FEATURES)
    set_property(TARGET ${target} APPEND PROPERTY ${property}
                 $<TARGET_PROPERTY:shardgrad::shardgrad,INTERFACE_${property}>)
  endforeach()
  get_target_property(headers shardgrad::shardgrad SHARDGRAD_HEADERS)
  target_compile_definitions(${target} PRIVATE SHARDGRAD_PLUGIN="${name}" SHARDGRAD_HEADERS="${headers}")
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  find_package(fmt REQUIRED)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  target_link_options(${target} PRIVATE LINKER:--auxiliary=libshardgrad_python.so,--auxiliary=libshardgrad.so.0)
endfunction()
