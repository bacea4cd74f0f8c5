#include "shardgrad/io/feature_key.h"

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad {

Index feature_key(std::string_view field, std::string_view token) {
  return static_cast<Index>(
      detail::hash_text(detail::id_token(token, false), detail::hash_text(detail::lower(field))));
}

Index cross_key(Index first, Index second) {
  return static_cast<Index>(detail::hash_bytes(&second, sizeof second, first));
}

}  // namespace shardgrad
