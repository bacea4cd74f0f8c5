shardgrad_gtest(core SOURCES *_test.cpp)
