shardgrad_library(optim SOURCES *.cpp PUBLIC shardgrad::dist PRIVATE hwy::hwy)
shardgrad_kernel_sources(rules.cpp)
