shardgrad_library(io SOURCES *.cpp
                  COLD checkpoint/manifest*.cpp checkpoint/series.cpp events/*.cpp files/folder*.cpp files/hdf5.cpp
                       files/paths.cpp output/output_file.cpp schema/column_options.cpp
                       schema/inference.cpp schema/shared_ids.cpp schema/time_*.cpp
                       sources/text/foreign_formats.cpp sources/text/head.cpp
                  PUBLIC shardgrad::dist PRIVATE shardgrad::file_libraries
                  HEADER_ONLY nlohmann_json::nlohmann_json FastFloat::fast_float)

find_package(Parquet CONFIG QUIET)
set(SHARDGRAD_HAS_PARQUET ${Parquet_FOUND} CACHE INTERNAL "")
if(Parquet_FOUND)
  target_link_libraries(shardgrad_io PRIVATE Parquet::parquet_shared)
  set_source_files_properties(sources/packed/parquet_absent.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(sources/packed/parquet_reader.cpp sources/packed/parquet_writer.cpp
                              PROPERTIES HEADER_FILE_ONLY ON)
endif()
