# The libraries that Shardgrad links. The installed package reads this file too.

# conda's libraries and the system's do not mix, so the compiler's origin decides.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH shardgrad_compiler_prefix)
cmake_path(GET shardgrad_compiler_prefix PARENT_PATH shardgrad_compiler_prefix)
if(EXISTS ${shardgrad_compiler_prefix}/conda-meta)
  list(APPEND CMAKE_PREFIX_PATH ${shardgrad_compiler_prefix})
elseif(PROJECT_NAME STREQUAL shardgrad AND DEFINED ENV{CONDA_PREFIX})
  list(APPEND CMAKE_IGNORE_PATH $ENV{CONDA_PREFIX} $ENV{CONDA_PREFIX}/bin)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(TBB REQUIRED)
# Eigen 3.4 refuses a range of versions that ends at 5, and Eigen 5 refuses 3.4 alone.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "Shardgrad needs Eigen 3.4 or later, not ${Eigen3_VERSION}")
endif()
find_package(hwy REQUIRED)
find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zstd REQUIRED)
find_package(Iconv REQUIRED)

# CMake's own HDF5 module needs the C language, which a project that uses Shardgrad may not have enabled.
find_path(SHARDGRAD_HDF5_INCLUDE hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(SHARDGRAD_HDF5_LIBRARY NAMES hdf5_serial hdf5 NAMES_PER_DIR REQUIRED)
if(NOT TARGET shardgrad::file_libraries)
  add_library(shardgrad::file_libraries INTERFACE IMPORTED)
  target_include_directories(shardgrad::file_libraries INTERFACE ${SHARDGRAD_HDF5_INCLUDE})
  target_link_libraries(shardgrad::file_libraries INTERFACE ${SHARDGRAD_HDF5_LIBRARY} ZLIB::ZLIB zstd::libzstd_shared
                        Iconv::Iconv)
endif()
