shardgrad_gtest(readers SOURCES *.cpp RANKS 1 3 LINK shardgrad::io)
