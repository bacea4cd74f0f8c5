cmake_minimum_required(VERSION 3.22)
project(shardgrad VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Distributed CPU training of click-through and recommendation models")

option(SHARDGRAD_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(SHARDGRAD_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  # Installed programs find libraries that lie outside the system's folders, as conda's do.
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
  # Debian's own, which sees its packages, unless an environment is active.
  if(NOT DEFINED ENV{CONDA_PREFIX} AND NOT DEFINED ENV{VIRTUAL_ENV} AND EXISTS /usr/bin/python3)
    set(Python3_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "The Python to build the package for")
  endif()
  find_program(CCACHE ccache)
  if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  endif()
endif()
# Most of a source's compile time goes to headers and templates that its neighbours need too.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 48)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(scripts/cmake/dependencies.cmake)
include(scripts/cmake/targets.cmake)
include(scripts/cmake/add_model.cmake)

foreach(folder IN LISTS SHARDGRAD_FOLDERS)
  add_subdirectory(${folder})
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  include(scripts/cmake/install.cmake)
endif()

if(SHARDGRAD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(scripts/benchmarks benchmarks)
endif()
