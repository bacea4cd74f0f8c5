shardgrad_program(stored_own_model own_model.cpp)
target_compile_options(stored_own_model PRIVATE -O0)
