shardgrad_gtest(autograd SOURCES *_test.cpp)
