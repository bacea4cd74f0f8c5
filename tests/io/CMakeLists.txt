# Five ranks, of which each test takes as many as it needs.
shardgrad_gtest(checkpoints SOURCES checkpoint_test.cpp damage_test.cpp vectors_test.cpp RANKS 5
                LINK shardgrad::io shardgrad::optim)
# damage_test.cpp stands between the library and these calls, to count them and make them fail.
target_link_options(checkpoints_test PRIVATE LINKER:--wrap=pwrite,--wrap=pread,--wrap=fsync)

shardgrad_gtest(tensorboard SOURCES tensorboard_test.cpp RANKS 2 LINK shardgrad::io)

shardgrad_gtest(predictor SOURCES predictor_test.cpp LINK shardgrad::ctr)
target_compile_definitions(predictor_test PRIVATE SHARDGRAD_APPS_DIR="${PROJECT_BINARY_DIR}/apps")
add_dependencies(predictor_test train_ctr predict_ctr)
