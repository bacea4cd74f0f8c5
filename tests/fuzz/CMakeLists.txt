# Every test build compiles the targets, so that they do not rot. scripts/fuzz.sh links and runs them.
option(SHARDGRAD_FUZZ "Link the libFuzzer targets; needs clang, and sanitizers in the build's flags" OFF)
file(GLOB targets CONFIGURE_DEPENDS *.cpp)

if(NOT SHARDGRAD_FUZZ)
  add_library(fuzz_targets OBJECT ${targets})
  shardgrad_private_settings(fuzz_targets)
  target_link_libraries(fuzz_targets PRIVATE shardgrad::serve)
  target_compile_options(fuzz_targets PRIVATE -O0)
  set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
  return()
endif()

foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE shardgrad::serve)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
