shardgrad_gtest(optim SOURCES *_test.cpp RANKS 1 3 LINK test_scenarios shardgrad::optim shardgrad::io nlohmann_json::nlohmann_json)
shardgrad_add_test(optim.ranks4 ${MPIEXEC_EXECUTABLE} -n 4 $<TARGET_FILE:optim_test> --gtest_filter=*Pitfall*)
