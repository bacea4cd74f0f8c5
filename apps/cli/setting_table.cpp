#include "shardgrad/apps/cli/setting_table.h"

#include <charconv>
#include <limits>

#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::ctr {
namespace detail {
namespace {

using namespace shardgrad::detail;

template <class T>
T from_text(const Flag& flag, const std::string& text) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (flag.choices.empty()) return text;
    if (std::ranges::count(flag.choices, lower(text)) > 0) return lower(text);
    fail<InputError>("--{}: {} is not one of {}", flag.name, quote(text), joined(flag.choices, ", "));
  } else if constexpr (std::is_same_v<T, bool>) {
    if (const std::optional<float> truth = parse_boolean(text, false)) return *truth > 0;
    fail<InputError>("--{}: {} is neither true nor false", flag.name, quote(text));
  } else {
    const std::optional<double> number = parse_number(text);
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || !number) {
      // Such as 5e6 or +5.
      if (!number || (std::is_integral_v<T> &&
                      (*number != std::floor(*number) ||
                       std::abs(*number) >= static_cast<double>(std::numeric_limits<T>::max())))) {
        fail<InputError>("--{}: {} is not a {}number", flag.name, quote(text),
                         std::is_integral_v<T> ? "whole " : "");
      }
      value = static_cast<T>(*number);
    }
    if (*number < flag.least)
      fail<InputError>("--{} must be at least {}, not {}", flag.name, flag.least, text);
    if (*number > flag.most) fail<InputError>("--{} must be at most {}, not {}", flag.name, flag.most, text);
    return value;
  }
}

template <class T>
void assign(const Flag& flag, const std::vector<std::string>& texts, T& value) {
  if (texts.size() != 1) fail<InputError>("--{} takes one value, not {}", flag.name, texts.size());
  value = from_text<T>(flag, texts.front());
}

template <class T>
void assign(const Flag& flag, const std::vector<std::string>& texts, std::vector<T>& values) {
  values.clear();
  for (const std::string& text : texts) values.push_back(from_text<T>(flag, text));
}

template <class T>
std::vector<std::string> texts_of(const T& value) {
  return {fmt::format("{}", value)};
}

template <class T>
std::vector<std::string> texts_of(const std::vector<T>& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const T& value : values) texts.push_back(fmt::format("{}", value));
  return texts;
}

}  // namespace

std::vector<std::string> Flag::get() const {
  return std::visit([](const auto* bound) { return texts_of(*bound); }, value);
}

void Flag::set(const std::vector<std::string>& texts) const {
  std::visit([&](auto* bound) { assign(*this, texts, *bound); }, value);
}

Flag& FlagSet::add(std::string name, Flags::Value value, std::string help) {
  return flags_.emplace_back(Flag{std::move(name), value, std::move(help), group_, lifetime_});
}

Flag& FlagSet::add_positional(std::string name, Flags::Value value, std::string help) {
  Flag& flag = add(std::move(name), value, std::move(help)).no_default();
  flag.positional = true;
  return flag;
}

const Flag* FlagSet::find(std::string_view name) const {
  const auto found = std::ranges::find(flags_, name, &Flag::name);
  return found == flags_.end() ? nullptr : &*found;
}

void FlagSet::set(const FlagValues& values) const {
  for (const auto& [name, texts] : values) {
    if (const Flag* flag = find(name)) flag->set(texts);
  }
}

bool FlagSet::read(const Usage& usage, const std::vector<std::string>& arguments, bool speaks) const {
  const std::optional<FlagValues> values = parse(usage, arguments, speaks);
  if (values) set(*values);
  return values.has_value();
}

void FlagSet::fail_unknown(std::string_view place, std::string_view dashes, std::string_view name) const {
  std::vector<std::string> names;
  for (const Flag& flag : flags_) {
    if (!flag.positional) names.push_back(std::string(dashes) + flag.name);
  }
  fail<InputError>("{} {}.{} --help lists the flags", place, quote(name), suggestion(name, names));
}

std::string joined(const std::vector<std::string>& texts, std::string_view separator) {
  std::string all;
  for (const std::string& text : texts) all.append(&text == texts.data() ? "" : separator).append(text);
  return all;
}

Index parse_size(const std::string& flag, const std::string& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_number(text.substr(0, digits));
  const std::string unit = lower(trim(std::string_view(text).substr(digits)));
  const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  const bool known = power != std::string_view::npos &&
                     (unit.size() <= 1 || unit.substr(1) == "b" || unit.substr(1) == "ib");
  const double bytes = known ? number.value_or(0) * std::pow(1024, power) : 0;
  if (bytes < 1 || bytes > 0x1p60)
    fail<InputError>("--{}: {} is not a size such as 512M or 8G", flag, quote(text));
  return static_cast<Index>(bytes);
}

}  // namespace detail

void Flags::add_value(const std::string& name, Value value, const std::string& help) {
  if (std::ranges::count(*list_, name, &detail::Flag::name) > 0) fail("the flag --{} exists already", name);
  list_->push_back({name, value, help});
}

void Flags::add(const std::string& name, std::string& value, const std::string& help,
                const std::vector<std::string>& choices) {
  add_value(name, &value, help);
  list_->back().choices = choices;
}

}  // namespace shardgrad::ctr
