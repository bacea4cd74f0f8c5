# The server, which only the shardgrad tool links.
find_path(SHARDGRAD_BOOST_INCLUDE boost/beast.hpp REQUIRED)
find_package(simdjson REQUIRED)
shardgrad_library(serve SOURCES *.cpp COLD http.cpp PUBLIC shardgrad::ctr shardgrad::retrieval nlohmann_json::nlohmann_json
                  PRIVATE simdjson::simdjson)
target_include_directories(shardgrad_serve_cold SYSTEM PRIVATE ${SHARDGRAD_BOOST_INCLUDE})
