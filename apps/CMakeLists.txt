# Settings, records and the run engine, which know no trainer.
shardgrad_library(runs SOURCES cli/*.cpp runs/*.cpp PUBLIC shardgrad::optim shardgrad::io
                  PRIVATE tomlplusplus::tomlplusplus HEADER_ONLY CLI11::CLI11 nlohmann_json::nlohmann_json)
shardgrad_cold(shardgrad_runs)
set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
set(write_commit ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
                 -P ${PROJECT_SOURCE_DIR}/scripts/cmake/commit.cmake)
execute_process(COMMAND ${write_commit})
add_custom_target(shardgrad_commit COMMAND ${write_commit} BYPRODUCTS ${commit_source} VERBATIM)
add_dependencies(shardgrad_runs shardgrad_commit)
target_sources(shardgrad_runs PRIVATE ${commit_source})
set_source_files_properties(${commit_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_DEFINITIONS SHARDGRAD_HEADERS="${SHARDGRAD_HEADERS}")

shardgrad_library(ctr SOURCES ctr/*.cpp
                  COLD ctr/config/*.cpp ctr/train/*.cpp ctr/programs/*.cpp ctr/reader.cpp ctr/network/blueprint.cpp
                       ctr/network/memory_budget.cpp ctr/network/model_card.cpp ctr/network/registry.cpp
                       ctr/network/saved_model.cpp ctr/search/search.cpp ctr/search/tournament.cpp ctr/search/trials.cpp
                       ctr/search/candidates.cpp ctr/analysis/analyses.cpp ctr/network/pretrained.cpp ctr/schema.cpp
                  PUBLIC shardgrad::runs HEADER_ONLY nlohmann_json::nlohmann_json)

shardgrad_library(retrieval SOURCES retrieval/*.cpp
                  COLD retrieval/config/*.cpp retrieval/train/job.cpp retrieval/train/report.cpp
                       retrieval/data/log_schema.cpp retrieval/model/recipe.cpp retrieval/programs/*.cpp
                       retrieval/train/counted_log.cpp
                  PUBLIC shardgrad::runs HEADER_ONLY nlohmann_json::nlohmann_json)

# Everything, under one name.
add_library(shardgrad_all INTERFACE)
add_library(shardgrad::shardgrad ALIAS shardgrad_all)
set_target_properties(shardgrad_all PROPERTIES EXPORT_NAME shardgrad SHARDGRAD_HEADERS ${SHARDGRAD_HEADERS}
                      EXPORT_PROPERTIES SHARDGRAD_HEADERS)
target_link_libraries(shardgrad_all INTERFACE shardgrad::ctr shardgrad::retrieval)
# A plug-in may call anything, so a program holds and exports it all.
set(archives core autograd dist optim io runs ctr retrieval)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:shardgrad::\\0>")
list(JOIN archives , archives)
target_link_options(shardgrad_all INTERFACE "LINKER:--whole-archive,${archives},--no-whole-archive"
                    "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:--export-dynamic-symbol=_Z*9shardgrad*>")

if(PROJECT_IS_TOP_LEVEL)
  foreach(name train_ctr predict_ctr train_retrieval recommend)
    shardgrad_program(${name} programs/${name}.cpp)
    shardgrad_cold(${name})
  endforeach()
  file(GLOB tool_sources CONFIGURE_DEPENDS programs/tool/*.cpp)
  shardgrad_program(shardgrad ${tool_sources})
  shardgrad_cold(shardgrad)
  add_subdirectory(serve)
  target_link_libraries(shardgrad PRIVATE shardgrad::serve)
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
  foreach(name gru_recommender light_gcn xdeepfm)
    shardgrad_add_model(${name} examples/${name}.cpp)
    set_target_properties(${name}_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY examples)
  endforeach()
endif()
