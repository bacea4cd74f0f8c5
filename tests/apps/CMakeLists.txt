shardgrad_gtest(runs SOURCES runs/*_test.cpp RANKS 1 2 LINK shardgrad::runs nlohmann_json::nlohmann_json)
shardgrad_gtest(library SOURCES ctr/library_test.cpp ctr/own_model_test.cpp RANKS 1 3 LINK shardgrad::ctr)

shardgrad_gtest(predictor SOURCES ctr/predictor_test.cpp LINK shardgrad::ctr)
target_compile_definitions(predictor_test PRIVATE SHARDGRAD_APPS_DIR="${PROJECT_BINARY_DIR}/apps")
add_dependencies(predictor_test train_ctr predict_ctr)

shardgrad_add_model(workbench ctr/workbench_model.cpp)
