#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr::detail {

/// The six models behind --model.
ModelType built_in_models();

// Whole programs, which return their exit status. The first argument is the program's name.
int train_main(const ModelType& type, const std::vector<std::string>& arguments);
int predict_main(const ModelType& type, const std::vector<std::string>& arguments);

std::string program_name(const std::vector<std::string>& arguments);

}  // namespace shardgrad::ctr::detail
