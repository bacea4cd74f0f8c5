shardgrad_library(core SOURCES *.cpp PUBLIC fmt::fmt Eigen3::Eigen PRIVATE TBB::tbb hwy::hwy)
shardgrad_kernel_sources(kernels/*.cpp base/wide_hash.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(base/wide_hash.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
target_include_directories(shardgrad_core PUBLIC $<BUILD_INTERFACE:${SHARDGRAD_INCLUDE_DIR}>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shardgrad_core PUBLIC cxx_std_20)
# Whether the compiler fuses a * b + c would otherwise depend on -march, in users' ops as in ours.
target_compile_options(shardgrad_core PUBLIC -ffp-contract=off)
# Lets a loop that chooses between two floats become vector code. No value changes.
target_compile_options(shardgrad_core PRIVATE -fno-trapping-math)
