shardgrad_library(ctr SOURCES cli/*.cpp runs/*.cpp ctr/*.cpp
                  COLD cli/*.cpp runs/*.cpp ctr/config/*.cpp ctr/train/*.cpp ctr/programs/*.cpp
                  PUBLIC shardgrad::optim shardgrad::io
                  PRIVATE tomlplusplus::tomlplusplus HEADER_ONLY CLI11::CLI11 nlohmann_json::nlohmann_json)

# Everything, under one name.
add_library(shardgrad_all INTERFACE)
add_library(shardgrad::shardgrad ALIAS shardgrad_all)
set_target_properties(shardgrad_all PROPERTIES EXPORT_NAME shardgrad)
target_link_libraries(shardgrad_all INTERFACE shardgrad::ctr)

if(PROJECT_IS_TOP_LEVEL)
  file(GLOB tool_sources CONFIGURE_DEPENDS tool/*.cpp)
  shardgrad_program(train_ctr train_ctr.cpp)
  shardgrad_program(predict_ctr predict_ctr.cpp)
  shardgrad_program(shardgrad ${tool_sources})
  # It links the library of ctr/ only for cli/ and runs/, which are in there.
  shardgrad_library(retrieval SOURCES retrieval/*.cpp COLD retrieval/config/*.cpp retrieval/programs/*.cpp
                    PUBLIC shardgrad::ctr HEADER_ONLY nlohmann_json::nlohmann_json)
  foreach(name train_retrieval recommend)
    shardgrad_program(${name} ${name}.cpp)
    target_link_libraries(${name} PRIVATE shardgrad::retrieval)
  endforeach()
  add_subdirectory(capi)
  add_subdirectory(python)
endif()

if(SHARDGRAD_BUILD_TESTS)
  file(GLOB examples CONFIGURE_DEPENDS examples/*.cpp)
  foreach(source IN LISTS examples)
    cmake_path(GET source STEM name)
    shardgrad_program(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples)
  endforeach()
endif()
