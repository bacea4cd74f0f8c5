#pragma once

// The names under which a schema and a profile are stored. To change what one means, raise the format
// version.

#include "shardgrad/io/files/json.h"
#include "shardgrad/io/schema/profile.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad {

// NOLINTBEGIN(*-avoid-c-arrays)
NLOHMANN_JSON_SERIALIZE_ENUM(Task, {{Task::binary, "binary"},
                                    {Task::regression, "regression"},
                                    {Task::multiclass, "multiclass"},
                                    {Task::ranking, "ranking"},
                                    {Task::other, "other"}})

NLOHMANN_JSON_SERIALIZE_ENUM(FileFormat, {{FileFormat::csv, "csv"},
                                          {FileFormat::criteo, "criteo"},
                                          {FileFormat::libsvm, "libsvm"},
                                          {FileFormat::libffm, "libffm"}})
NLOHMANN_JSON_SERIALIZE_ENUM(NumericEncoding, {{NumericEncoding::log, "log"},
                                               {NumericEncoding::buckets, "buckets"},
                                               {NumericEncoding::both, "both"}})

inline void to_json(nlohmann::json& json, TimeFormat format) {
  json = detail::kTimeFormatNames.at(static_cast<std::size_t>(format));
}
// As with the other enums, an unknown name reads as the first, which `read_strictly` notices.
inline void from_json(const nlohmann::json& json, TimeFormat& format) {
  const auto& names = detail::kTimeFormatNames;
  format = static_cast<TimeFormat>((std::ranges::find(names, json.get<std::string>()) - names.begin()) %
                                   std::ssize(names));
}

NLOHMANN_JSON_SERIALIZE_ENUM(YesNo, {{YesNo::yes, "yes"}, {YesNo::no, "no"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Quoting, {{Quoting::rfc, "rfc"},
                                       {Quoting::backslash, "backslash"},
                                       {Quoting::none, "none"}})

inline void to_json(nlohmann::json& json, const Separator& separator) { json = separator.text; }
inline void from_json(const nlohmann::json& json, Separator& separator) { json.get_to(separator.text); }
SHARDGRAD_STORED(TextLayout, separator, header, quoting, pad_rows, label_weights)

namespace detail {

NLOHMANN_JSON_SERIALIZE_ENUM(Spelling, {{Spelling::exact, "exact"},
                                        {Spelling::text, "text"},
                                        {Spelling::boolean, "boolean"},
                                        {Spelling::number, "number"},
                                        {Spelling::time, "time"}})
NLOHMANN_JSON_SERIALIZE_ENUM(SparseMode, {{SparseMode::bag, "bag"},
                                          {SparseMode::positions, "positions"},
                                          {SparseMode::columns, "columns"},
                                          {SparseMode::fields, "fields"},
                                          {SparseMode::ranges, "ranges"},
                                          {SparseMode::hashed, "hashed"},
                                          {SparseMode::groups, "groups"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::ignored, "ignored"},
                                    {Role::target, "target"},
                                    {Role::weight, "weight"},
                                    {Role::numeric, "numeric"},
                                    {Role::whole, "whole"},
                                    {Role::categorical, "categorical"},
                                    {Role::list, "list"},
                                    {Role::vector, "vector"},
                                    {Role::time, "time"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Period, {{Period::hour, "hour"},
                                      {Period::weekday, "weekday"},
                                      {Period::day, "day"},
                                      {Period::month, "month"}})
// NOLINTEND(*-avoid-c-arrays)

SHARDGRAD_STORED(Bounds, least, most)
SHARDGRAD_STORED(TimeSpec, format, is_of_row, periods, trained, hours, origin)
SHARDGRAD_STORED(Column, name, role, list_separator, boundaries, centre, scale, spelling, index, shares,
                 keep_last, lines_up_with, width, padding, takes_words, is_always_filled, time, joined_by)
SHARDGRAD_STORED(TargetSpec, column, task, positive, threshold, may_be_missing, classes, group)
SHARDGRAD_STORED(DataSchema, format, sparse_mode, has_header, encoding, columns, targets, layout,
                 range_starts, hashed_lists, index_groups, sorts_entries, damps_values)

SHARDGRAD_STORED(LabelSample, rows, mean, deviation)
SHARDGRAD_STORED(ColumnProfile, role, rows, filled, nonzero, quantiles, length, common_ids, common_share,
                 id_shapes, moves_on, is_constant)
SHARDGRAD_STORED(DataProfile, columns, label)

}  // namespace detail
}  // namespace shardgrad
