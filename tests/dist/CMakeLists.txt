add_library(test_scenarios STATIC scenarios.cpp)
shardgrad_private_settings(test_scenarios)
target_link_libraries(test_scenarios PUBLIC test_support PRIVATE rapidcheck)

shardgrad_gtest(dist SOURCES *_test.cpp RANKS 1 3 LINK test_scenarios shardgrad::optim)
shardgrad_add_test(dist.ranks4 ${MPIEXEC_EXECUTABLE} -n 4 $<TARGET_FILE:dist_test> --gtest_filter=*Pitfall*)
shardgrad_program(mistakes comm/mistakes.cpp)
