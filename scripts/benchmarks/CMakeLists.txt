find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  shardgrad_program(${name} ${source})
  target_link_libraries(${name} PRIVATE benchmark::benchmark)
endforeach()

shardgrad_kernel_sources(peak.cpp)
target_link_libraries(peak PRIVATE hwy::hwy)
target_include_directories(peak PRIVATE .)
