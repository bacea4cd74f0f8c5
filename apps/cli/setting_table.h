#pragma once

#include <cmath>
#include <map>
#include <optional>

#include "shardgrad/apps/ctr/flags.h"

namespace shardgrad::ctr::detail {

/// For how long a flag's value is fixed.
enum class Lifetime : std::uint8_t {
  model,    ///< the weights make no sense with another
  run,      ///< --resume refuses another; a continued run may take one
  start,    ///< the same, but a continued run does not inherit it
  process,  ///< may change at any time, and is otherwise inherited
  call,     ///< never saved
};

struct Flag {
  std::string name;
  Flags::Value value;
  std::string help;
  std::string group = "Model";
  Lifetime lifetime = Lifetime::model;
  std::vector<std::string> choices;
  double least = -HUGE_VAL, most = HUGE_VAL;
  /// Whether its first value only stands for "not given". It is then not shown, and not saved while it has
  /// it.
  bool optional = false;
  /// Takes several words, which commas do not split.
  bool words = false;
  bool positional = false;

  Flag& range(double from, double to = HUGE_VAL) {
    least = from;
    most = to;
    return *this;
  }
  Flag& one_of(std::vector<std::string> names) {
    choices = std::move(names);
    return *this;
  }
  Flag& no_default() {
    optional = true;
    return *this;
  }
  Flag& many() {
    words = optional = true;
    return *this;
  }

  bool is_switch() const { return std::holds_alternative<bool*>(value); }
  bool is_list() const {
    return std::holds_alternative<std::vector<Index>*>(value) ||
           std::holds_alternative<std::vector<std::string>*>(value);
  }
  bool is_text() const {
    return std::holds_alternative<std::string*>(value) ||
           std::holds_alternative<std::vector<std::string>*>(value);
  }

  /// In one spelling for each value.
  std::vector<std::string> get() const;
  /// Throws an `InputError` that names the flag.
  void set(const std::vector<std::string>& texts) const;
};

/// Texts by flag name.
using FlagValues = std::map<std::string, std::vector<std::string>>;

/// The flags of one program or command, bound to variables that outlive it.
class FlagSet {
 public:
  struct Usage {
    std::string program, purpose, example;
  };

  /// Flags that are added from now on go under this heading.
  void section(std::string group, Lifetime lifetime) { group_ = std::move(group), lifetime_ = lifetime; }
  /// The reference is valid until the next addition.
  Flag& add(std::string name, Flags::Value value, std::string help);
  Flag& add_positional(std::string name, Flags::Value value, std::string help);

  std::vector<Flag>& list() { return flags_; }
  const std::vector<Flag>& list() const { return flags_; }
  /// Null if there is none.
  const Flag* find(std::string_view name) const;

  /// What the arguments after the first say, not yet set. Nothing after --help or --version, which are
  /// printed if `speaks`.
  std::optional<FlagValues> parse(const Usage& usage, const std::vector<std::string>& arguments,
                                  bool speaks) const;
  /// Parses and sets; false after --help or --version.
  bool read(const Usage& usage, const std::vector<std::string>& arguments, bool speaks) const;
  void set(const FlagValues& values) const;

  FlagValues read_toml(const std::string& path) const;
  std::string to_toml(const FlagValues& values) const;

  [[noreturn]] void fail_unknown(std::string_view place, std::string_view dashes,
                                 std::string_view name) const;

 private:
  std::vector<Flag> flags_;
  std::string group_ = "Options";
  Lifetime lifetime_ = Lifetime::call;
};

std::string joined(const std::vector<std::string>& texts, std::string_view separator);

/// As in 512M, 2G or 1.5GiB; the units are powers of 1024.
Index parse_size(const std::string& flag, const std::string& text);

}  // namespace shardgrad::ctr::detail
