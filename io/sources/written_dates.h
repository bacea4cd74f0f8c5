#pragma once

#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {

/// The slow part of `moment_in`: dates as people, logs and spreadsheets write them, such as
/// "Sat, 9 Mar 2024 2:05 PM +0100", 09/03/2024 or 20240309T140500Z.
std::optional<Moment> written_date(std::string_view text, TimeFormat format);

}  // namespace shardgrad::detail
