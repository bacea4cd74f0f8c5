shardgrad_library(dist SOURCES *.cpp PUBLIC shardgrad::autograd PRIVATE MPI::MPI_CXX)
target_compile_definitions(shardgrad_dist PRIVATE OMPI_SKIP_MPICXX)
