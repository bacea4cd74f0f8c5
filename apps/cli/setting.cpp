#include "shardgrad/apps/cli/setting.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <limits>
#include <map>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::cli {
namespace {

using detail::joined;
using detail::lower;
using detail::parse_number;
using detail::quote;

std::string named(const Setting& setting) { return detail::setting(setting.name); }

template <class T>
T parse_in_range(const Setting& setting, const std::string& text) {
  constexpr bool kWhole = std::is_integral_v<T>;
  const std::optional<double> number = parse_number(text);
  // An integer beyond 2^53 is exact only this way.
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_plain = error == std::errc() && end == text.data() + text.size();
  // Such as 5e6 or +5.
  const bool converts =
      number && (!kWhole || (*number == std::floor(*number) &&
                             std::abs(*number) < static_cast<double>(std::numeric_limits<T>::max())));
  if (!number || !(is_plain || converts))
    fail<InputError>("{}: {} is not a {}number", named(setting), quote(text), kWhole ? "whole " : "");
  if (*number < setting.least)
    fail<InputError>("{} must be at least {}, not {}", named(setting), setting.least, text);
  if (*number > setting.most)
    fail<InputError>("{} must be at most {}, not {}", named(setting), setting.most, text);
  return is_plain ? value : static_cast<T>(*number);
}

// As in 512M, 2G or 1.5GiB; the units are powers of 1024.
Index parse_byte_count(const Setting& setting, const std::string& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  double bytes = -1;
  try {
    std::string unit = "1" + text.substr(digits);
    CLI::AsSizeValue(false)(unit);
    bytes = parse_number(text.substr(0, digits)).value_or(-1) * std::stod(unit);
  } catch (const CLI::ValidationError&) {
    // The message below names the setting.
  }
  if (bytes < (setting.least == 0 ? 0 : 1) || bytes > 0x1p60)
    fail<InputError>("{}: {} is not a size such as 512M or 8G", named(setting), quote(text));
  return static_cast<Index>(bytes);
}

std::string format_byte_count(Index count) {
  constexpr std::array kUnits{"", "K", "M", "G", "T"};
  std::size_t power = 0;
  for (; count > 0 && count % 1024 == 0 && power + 1 < kUnits.size(); ++power) count /= 1024;
  return fmt::format("{}{}", count, kUnits.at(power));
}

}  // namespace

Setting& Setting::range(double from, double to) {
  least = from;
  most = to;
  return *this;
}

Setting& Setting::one_of(Texts names) {
  choices = std::move(names);
  return *this;
}

Setting& Setting::in_bytes() {
  is_byte_count = true;
  return *this;
}

Setting& Setting::many() {
  takes_words = true;
  return *this;
}

Setting& Setting::of_files() {
  names_files = true;
  return many();
}

Setting& Setting::follows(Texts names) {
  derived_from = std::move(names);
  return *this;
}

Setting& Setting::instead_of(std::string other) {
  alternative = std::move(other);
  return *this;
}

void parse_value(const Setting& setting, const std::string& text, bool& value) {
  const std::optional<float> truth = detail::parse_boolean(text, false);
  if (!truth) fail<InputError>("{}: {} is neither true nor false", named(setting), quote(text));
  value = *truth > 0;
}

void parse_value(const Setting& setting, const std::string& text, int& value) {
  value = parse_in_range<int>(setting, text);
}

void parse_value(const Setting& setting, const std::string& text, Index& value) {
  value = setting.is_byte_count ? parse_byte_count(setting, text) : parse_in_range<Index>(setting, text);
}

void parse_value(const Setting& setting, const std::string& text, double& value) {
  value = parse_in_range<double>(setting, text);
}

void parse_value(const Setting& setting, const std::string& text, std::string& value) {
  value = setting.choices.empty() ? text : setting.choices[number_of_choice(setting, text)];
}

std::string separator_named(const std::string& text) {
  const std::map<std::string, std::string> names = {{"tab", "\t"},  {"\\t", "\t"},      {"space", " "},
                                                    {"comma", ","}, {"semicolon", ";"}, {"bar", "|"}};
  if (const auto found = names.find(text); found != names.end()) return found->second;
  // Hive's control characters, as its own and Spark's manuals write them.
  for (char code = 1; code < 8; ++code) {
    for (const char* prefix : {"\\00", "\\x0", "\\u000"}) {
      if (text == prefix + std::to_string(code)) return {code};
    }
  }
  return text == "^A" ? "\x01" : text;
}

void parse_value(const Setting& setting, const std::string& text, char& value) {
  const std::string separator = separator_named(text);
  if (separator.size() != 1)
    fail<InputError>("{}: the separator must be one character, tab or space, not {}", named(setting),
                     quote(text));
  value = separator[0];
}

std::string format_value(const Setting& /*setting*/, bool value) { return value ? "true" : "false"; }
std::string format_value(const Setting& /*setting*/, int value) { return std::to_string(value); }
std::string format_value(const Setting& /*setting*/, double value) { return fmt::format("{}", value); }
std::string format_value(const Setting& /*setting*/, const std::string& value) { return value; }

std::string format_value(const Setting& setting, Index value) {
  return setting.is_byte_count ? format_byte_count(value) : std::to_string(value);
}

std::string format_value(const Setting& /*setting*/, char value) {
  if (value == '\t') return "tab";
  if (value > 0 && value < 8) return fmt::format("\\00{}", int{value});
  return value == ' ' ? "space" : std::string(1, value);
}

std::size_t number_of_choice(const Setting& setting, const std::string& text) {
  const auto found = std::ranges::find(setting.choices, lower(text));
  if (found == setting.choices.end())
    fail<InputError>("{}: {} is not one of {}", named(setting), quote(text), joined(setting.choices, ", "));
  return found - setting.choices.begin();
}

std::string name_of_choice(const Setting& setting, std::size_t number) {
  return number < setting.choices.size() ? setting.choices[number] : std::to_string(number);
}

const std::string& only_text(const Setting& setting, const Texts& texts) {
  if (texts.size() != 1) fail<InputError>("{} takes one value, not {}", named(setting), texts.size());
  return texts.front();
}

std::pair<std::string, std::string> name_and_value(const Setting& setting, const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size())
    fail<InputError>("{} takes NAME=VALUE, not {}", named(setting), quote(text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace shardgrad::cli
