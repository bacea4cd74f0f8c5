find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(mpi_trace|span).cpp")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  shardgrad_program(${name} ${source})
  target_link_libraries(${name} PRIVATE benchmark::benchmark)
endforeach()

# Without the whole archives of other programs, which would come before its own definitions.
add_executable(span span.cpp)
shardgrad_private_settings(span)
target_link_libraries(span PRIVATE shardgrad::ctr)
target_link_options(span PRIVATE LINKER:--allow-multiple-definition)

add_library(mpi_trace MODULE mpi_trace.cpp)
shardgrad_private_settings(mpi_trace)
target_compile_features(mpi_trace PRIVATE cxx_std_20)
target_link_libraries(mpi_trace PRIVATE MPI::MPI_CXX)

shardgrad_kernel_sources(peak.cpp)
target_link_libraries(peak PRIVATE hwy::hwy)
target_include_directories(peak PRIVATE .)
