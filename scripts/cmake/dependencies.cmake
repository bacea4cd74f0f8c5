# The libraries that Shardgrad links. The installed package reads this file too.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(TBB REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zstd REQUIRED)
find_package(PkgConfig REQUIRED)
# CMake's own HDF5 module needs the C language, which a project that uses Shardgrad may not have enabled.
pkg_search_module(SHARDGRAD_HDF5 REQUIRED IMPORTED_TARGET hdf5-serial hdf5)
