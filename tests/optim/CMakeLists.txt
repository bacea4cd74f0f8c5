shardgrad_gtest(optim SOURCES *_test.cpp RANKS 1 3 LINK test_scenarios shardgrad::optim shardgrad::io nlohmann_json::nlohmann_json)
foreach(ranks_and_node 3:1 6:2 6:3)
  string(REPLACE : ";" pair ${ranks_and_node})
  list(POP_FRONT pair ranks node)
  shardgrad_add_test(optim.ranks${ranks}_in_nodes_of_${node} ${MPIEXEC_EXECUTABLE} -n ${ranks} -x SHARDGRAD_RANKS_PER_NODE=${node}
                     $<TARGET_FILE:optim_test> --gtest_filter=BlockStep*:Policy*)
endforeach()
shardgrad_add_test(optim.ranks4 ${MPIEXEC_EXECUTABLE} -n 4 $<TARGET_FILE:optim_test> --gtest_filter=*Pitfall*)
