# Every test build compiles the targets, so that they do not rot. scripts/fuzz.sh links and runs them.
option(SHARDGRAD_FUZZ "Link the libFuzzer targets; needs clang" OFF)
file(GLOB targets CONFIGURE_DEPENDS *.cpp)

if(NOT SHARDGRAD_FUZZ)
  add_library(fuzz_targets OBJECT ${targets})
  shardgrad_private_settings(fuzz_targets)
  target_link_libraries(fuzz_targets PRIVATE shardgrad::io)
  target_compile_options(fuzz_targets PRIVATE -O0)
  set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
  return()
endif()

# Only what the parsers need, since compiling with sanitizers is slow.
set(patterns io/files/* io/sources/* io/sources/text/* io/schema/* io/schema/kinds/* io/encode/*
             io/vectors/matrix_file io/vectors/token_vectors io/feature_key dist/communicator core/dtype core/log
             core/parallel core/shape core/tensor core/base/* core/kernels/scan core/kernels/short_keys)
list(TRANSFORM patterns REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cpp")
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_library(fuzzed STATIC ${sources})
set_target_properties(fuzzed PROPERTIES UNITY_BUILD OFF)
target_include_directories(fuzzed PUBLIC ${SHARDGRAD_INCLUDE_DIR})
target_compile_features(fuzzed PUBLIC cxx_std_20)
target_compile_definitions(fuzzed PRIVATE $<TARGET_PROPERTY:shardgrad_dist,COMPILE_DEFINITIONS>)
target_compile_options(fuzzed PUBLIC -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
target_link_options(fuzzed PUBLIC -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzzed PUBLIC fmt::fmt Eigen3::Eigen TBB::tbb hwy::hwy MPI::MPI_CXX shardgrad::file_libraries
                                    FastFloat::fast_float)

add_custom_target(fuzzers)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzzed)
  add_dependencies(fuzzers ${name})
endforeach()
