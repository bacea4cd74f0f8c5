#pragma once

#include <string_view>

#include "shardgrad/core/dtype.h"

namespace shardgrad {

/// The key under which the built-in models keep a token of a field:
/// XXH3_64(token, seed = XXH3_64(field name in lower case, seed = 0)), read as a signed number.
/// A token that is digits followed by ".0" loses the ".0" first. Of a value with several spellings, such as
/// True and true, pass the plain one that docs/data.md lists.
Index feature_key(std::string_view field, std::string_view token);

/// The key of a pair of keys, for feature crosses. The order matters.
Index cross_key(Index first, Index second);

}  // namespace shardgrad
