shardgrad_add_test(scripts.multi_host ${PROJECT_SOURCE_DIR}/scripts/multi-host-test --build ${PROJECT_BINARY_DIR})
set_tests_properties(scripts.multi_host PROPERTIES SKIP_RETURN_CODE 77)
