# cmake --install, find_package(shardgrad) and the Debian package.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/shardgrad)

install(TARGETS train_ctr predict_ctr train_retrieval recommend shardgrad)
install(TARGETS shardgrad_core shardgrad_autograd shardgrad_dist shardgrad_optim shardgrad_io shardgrad_runs
                shardgrad_ctr shardgrad_retrieval shardgrad_all shardgrad_c EXPORT shardgrad)
install(EXPORT shardgrad NAMESPACE shardgrad:: FILE shardgrad-targets.cmake DESTINATION ${package_folder})

# The public headers.
install(FILES apps/capi/shardgrad.h TYPE INCLUDE)
foreach(header IN LISTS SHARDGRAD_PUBLIC_HEADERS)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardgrad/${folder})
endforeach()

write_basic_package_version_file(shardgrad-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(scripts/cmake/shardgrad-config.cmake shardgrad-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/shardgrad-config.cmake scripts/cmake/dependencies.cmake
              scripts/cmake/add_model.cmake ${PROJECT_BINARY_DIR}/shardgrad-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY apps/examples DESTINATION ${CMAKE_INSTALL_DATADIR}/shardgrad PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/docs OPTIONAL)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The package depends on the group "use" of packages.txt, and on the shared libraries that its programs load.
file(READ scripts/packages.txt packages)
string(REGEX MATCH "\\[use\\]\n([^[]*[^[\n])" packages "${packages}")
string(REPLACE "\n" ", " CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Shardgrad maintainers")
set(CPACK_STRIP_FILES ON)
include(CPack)
