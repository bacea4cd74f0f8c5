shardgrad_library(autograd SOURCES *.cpp PUBLIC shardgrad::core)
