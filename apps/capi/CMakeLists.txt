# libshardgrad.so, which exports the functions of shardgrad.h and for plug-ins those of our namespace.
add_library(shardgrad_c SHARED shardgrad.cpp)
shardgrad_private_settings(shardgrad_c)
target_link_libraries(shardgrad_c PRIVATE shardgrad::shardgrad nlohmann_json::nlohmann_json)
target_include_directories(shardgrad_c INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(shardgrad_c PRIVATE LINKER:-Bsymbolic,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--as-needed ${CMAKE_CURRENT_SOURCE_DIR}/without_mpi.ld)
set_target_properties(shardgrad_c PROPERTIES OUTPUT_NAME shardgrad EXPORT_NAME c SOVERSION 0)
configure_file(shardgrad.h ${SHARDGRAD_INCLUDE_DIR} COPYONLY)
