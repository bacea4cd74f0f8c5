shardgrad_library(optim SOURCES *.cpp PUBLIC shardgrad::dist PRIVATE hwy::hwy)
