shardgrad_library(io SOURCES *.cpp PUBLIC shardgrad::dist
                  PRIVATE PkgConfig::SHARDGRAD_HDF5 ZLIB::ZLIB zstd::libzstd_shared
                  HEADER_ONLY nlohmann_json::nlohmann_json FastFloat::fast_float)
