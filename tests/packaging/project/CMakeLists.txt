# A user's project. The test copies it out of the checkout, with an example as its model.
cmake_minimum_required(VERSION 3.22)
project(my_model LANGUAGES CXX)

if(SHARDGRAD_URL)
  include(FetchContent)
  FetchContent_Declare(shardgrad GIT_REPOSITORY ${SHARDGRAD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(shardgrad)
else()
  find_package(shardgrad 0.1 REQUIRED)
endif()

file(GLOB sources *.cpp)
add_executable(my_model ${sources})
target_compile_options(my_model PRIVATE -march=native)
target_link_libraries(my_model PRIVATE shardgrad::shardgrad)

shardgrad_add_model(my_plugin ${sources})
