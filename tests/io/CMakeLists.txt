shardgrad_gtest(readers SOURCES sources/*.cpp sources/text/*.cpp schema/*.cpp encode/*.cpp
                RANKS 1 3 LINK shardgrad::io)

# Five ranks, of which each test takes as many as it needs.
shardgrad_gtest(checkpoints SOURCES checkpoint/*.cpp vectors/*.cpp RANKS 5 LINK shardgrad::io shardgrad::optim)
# damage_test.cpp stands between the library and these calls, to count them and make them fail.
target_link_options(checkpoints_test PRIVATE LINKER:--wrap=pwrite,--wrap=pread,--wrap=fsync)

shardgrad_gtest(tensorboard SOURCES events/*.cpp RANKS 2 LINK shardgrad::io)
