find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Tests start more ranks than a machine has cores, and may run as root in a container.
set(test_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMPI_MCA_odls_base_sigkill_timeout=0
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none
    "RC_PARAMS=seed=20240229 max_success=30"
    SHARDGRAD_BUILD=${PROJECT_BINARY_DIR} SHARDGRAD_HAS_PARQUET=${SHARDGRAD_HAS_PARQUET}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support:${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1)

function(shardgrad_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_environment}" TIMEOUT 1200)
endfunction()

add_library(test_support STATIC support/main.cpp support/harness.cpp)
shardgrad_private_settings(test_support)
target_link_libraries(test_support PUBLIC shardgrad::dist GTest::gmock)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE SHARDGRAD_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
# Optimising test bodies costs more time than it saves.
target_compile_options(test_support PUBLIC -O0)

add_library(failing_disk MODULE support/failing_disk.cpp)
shardgrad_private_settings(failing_disk)
target_compile_features(failing_disk PRIVATE cxx_std_20)

# One GoogleTest program, run under mpirun on each of RANKS, or without MPI if there are none.
function(shardgrad_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;RANKS;LINK")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name}_test ${sources})
  shardgrad_private_settings(${name}_test)
  target_link_libraries(${name}_test PRIVATE test_support ${arg_LINK})
  if(NOT arg_RANKS)
    shardgrad_add_test(${name} ${name}_test)
  endif()
  foreach(ranks IN LISTS arg_RANKS)
    shardgrad_add_test(${name}.ranks${ranks} ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:${name}_test>)
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# Whole programs are tested from outside, with Python's unittest: tests/apps/runs/test_resume.py is apps.runs.resume.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "/test_(.*)\\.py" ".\\1" name ${script})
  string(REPLACE / . name ${name})
  shardgrad_add_test(${name} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endforeach()
# It compiles on all cores, and would starve the ranks of other tests.
set_tests_properties(packaging.packages PROPERTIES RUN_SERIAL ON)
