#pragma once

// One row of a table of settings: a name, the member that holds its value, and how that value reads as text.

#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardgrad/core/defaulted.h"
#include "shardgrad/core/dtype.h"

namespace shardgrad {
struct Join;
}

namespace shardgrad::cli {

/// A value as the command line, TOML and checkpoints carry it: one text, or one for each entry of a list.
using Texts = std::vector<std::string>;

/// For how long a setting's value is fixed. apps/runs/setting_history.cpp has the rules for each.
enum class Lifetime : std::uint8_t {
  columns,  ///< says what the data means, so the weights make no sense with another
  network,  ///< the same for the shape of the model; a warm start inherits it too
  order,    ///< decides which rows a step takes, so only a continued run may take another
  run,      ///< a resumed run may take another too, if changes are accepted
  storage,  ///< the same, and scoring inherits it
  start,    ///< says what the run began from; a continued run does not inherit it
  input,    ///< may change as long as the data does not; a continued run does not inherit it
  process,  ///< may change at any time, and is otherwise inherited
  call,     ///< never saved
};

struct Setting;

/// Reads and writes a variable through text: a plain one, a `std::optional` or a `Defaulted`. It must outlive
/// this handle and its copies.
class Member {
 public:
  enum class Kind : std::uint8_t { truth, number, text };

  template <class Holder>
  Member(Holder* variable);

  Kind kind;
  bool is_list;
  /// Whether it was chosen. A plain variable knows that only if it was chosen through `set`.
  std::function<bool()> is_set;
  /// Nothing for an unset optional, or for an empty list that was not chosen.
  std::function<std::optional<Texts>(const Setting&)> get;
  /// These throw an `InputError` that names the setting.
  std::function<void(const Setting&, const Texts&)> set;
  std::function<Texts(const Setting&, const Texts&)> respell;
};

struct Setting {
  std::string name;  ///< with dashes between its words
  Member member;
  std::string help;
  std::string heading;
  Lifetime lifetime = Lifetime::call;

  Texts choices;  ///< of a text, or an enum's values in their order
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  bool is_byte_count = false;
  bool takes_words = false;  ///< a list that spaces separate on the command line, and not commas
  bool names_files = false;  ///< a list of NAME=FILE, of which only the names must stay the same
  bool is_positional = false;
  bool may_lack_name = false;  ///< whether an entry may be VALUE as well as NAME=VALUE
  bool is_own = false;         ///< whether a user's model has added it
  Texts derived_from;          ///< a derived value is derived anew when one of these settings changes
  std::string alternative;     ///< giving that setting cancels this one's inherited value

  Setting& range(double from, double to = HUGE_VAL);
  Setting& one_of(Texts names);
  Setting& in_bytes();
  Setting& many();
  Setting& of_files();
  Setting& follows(Texts names);
  Setting& instead_of(std::string other);

  std::optional<Texts> get() const { return member.get(*this); }
  void set(const Texts& texts) const { member.set(*this, texts); }
  /// The same value in the spelling that `get` gives.
  Texts respelled(const Texts& texts) const { return member.respell(*this, texts); }
  bool is_switch() const { return member.kind == Member::Kind::truth; }
  bool is_quoted() const { return member.kind == Member::Kind::text || is_byte_count; }
};

// A type of value is these two functions. Other types add theirs to this namespace.
void parse_value(const Setting& setting, const std::string& text, bool& value);
void parse_value(const Setting& setting, const std::string& text, int& value);
void parse_value(const Setting& setting, const std::string& text, Index& value);
void parse_value(const Setting& setting, const std::string& text, double& value);
void parse_value(const Setting& setting, const std::string& text, std::string& value);
/// A separator: one character, or its name.
void parse_value(const Setting& setting, const std::string& text, char& value);
/// KEY=FILE. A table in memory is written without the file.
void parse_value(const Setting& setting, const std::string& text, Join& value);
std::string format_value(const Setting& setting, const Join& value);
std::string format_value(const Setting& setting, bool value);
std::string format_value(const Setting& setting, int value);
std::string format_value(const Setting& setting, Index value);
std::string format_value(const Setting& setting, double value);
std::string format_value(const Setting& setting, const std::string& value);
std::string format_value(const Setting& setting, char value);

/// The bytes that a name such as "tab" stands for; any other text stands for itself.
std::string separator_named(const std::string& text);
std::size_t number_of_choice(const Setting& setting, const std::string& text);
std::string name_of_choice(const Setting& setting, std::size_t number);
const std::string& only_text(const Setting& setting, const Texts& texts);
/// Splits NAME=VALUE at its first equals sign.
std::pair<std::string, std::string> name_and_value(const Setting& setting, const std::string& text);

template <class Enum>
  requires std::is_enum_v<Enum>
void parse_value(const Setting& setting, const std::string& text, Enum& value) {
  value = static_cast<Enum>(number_of_choice(setting, text));
}

template <class Enum>
  requires std::is_enum_v<Enum>
std::string format_value(const Setting& setting, Enum value) {
  return name_of_choice(setting, static_cast<std::size_t>(value));
}

/// COLUMN=SEPARATOR
template <class T>
concept SeparatedColumn = requires(T value) { value.column + value.separator; };

template <SeparatedColumn T>
void parse_value(const Setting& setting, const std::string& text, T& value) {
  const auto [column, separator] = name_and_value(setting, text);
  value.column = column;
  parse_value(setting, separator, value.separator);
}

template <SeparatedColumn T>
std::string format_value(const Setting& setting, const T& value) {
  return value.column + "=" + format_value(setting, value.separator);
}

/// Between a whole value and its texts.
template <class T>
struct Codec {
  using Entry = T;

  static T parse(const Setting& setting, const Texts& texts) {
    T value{};
    parse_value(setting, only_text(setting, texts), value);
    return value;
  }
  static Texts format(const Setting& setting, const T& value) { return {format_value(setting, value)}; }
};

template <class T>
struct Codec<std::vector<T>> {
  using Entry = T;

  static std::vector<T> parse(const Setting& setting, const Texts& texts) {
    std::vector<T> values;
    for (const std::string& text : texts) parse_value(setting, text, values.emplace_back());
    return values;
  }
  static Texts format(const Setting& setting, const std::vector<T>& values) {
    Texts texts;
    for (const T& value : values) texts.push_back(format_value(setting, value));
    return texts;
  }
};

/// What differs between the three kinds of variable.
template <class T>
struct Holding {
  using Value = T;
  static bool knows_it_is_set(const T& /*variable*/) { return false; }
  static const T* value_in(const T& variable) { return &variable; }
};

template <class T>
struct Holding<std::optional<T>> {
  using Value = T;
  static bool knows_it_is_set(const std::optional<T>& variable) { return variable.has_value(); }
  static const T* value_in(const std::optional<T>& variable) { return variable ? &*variable : nullptr; }
};

template <class T>
struct Holding<Defaulted<T>> {
  using Value = T;
  static bool knows_it_is_set(const Defaulted<T>& variable) { return variable.is_set(); }
  static const T* value_in(const Defaulted<T>& variable) {
    if constexpr (requires { variable->empty(); }) {
      if (variable->empty() && !variable.is_set()) return nullptr;
    }
    return &*variable;
  }
};

template <class T>
constexpr Member::Kind kind_of() {
  if (std::is_same_v<T, bool>) return Member::Kind::truth;
  return std::is_arithmetic_v<T> && !std::is_same_v<T, char> ? Member::Kind::number : Member::Kind::text;
}

template <class Holder>
Member::Member(Holder* variable) {
  using Value = typename Holding<Holder>::Value;
  using Entry = typename Codec<Value>::Entry;
  kind = kind_of<Entry>();
  is_list = !std::is_same_v<Value, Entry>;

  const auto was_assigned = std::make_shared<bool>(false);
  is_set = [=] {
    return std::is_same_v<Holder, Value> ? *was_assigned : Holding<Holder>::knows_it_is_set(*variable);
  };
  get = [=](const Setting& setting) {
    const Value* value = Holding<Holder>::value_in(*variable);
    return value == nullptr ? std::nullopt : std::optional(Codec<Value>::format(setting, *value));
  };
  set = [=](const Setting& setting, const Texts& texts) {
    *variable = Codec<Value>::parse(setting, texts);
    *was_assigned = true;
  };
  respell = [](const Setting& setting, const Texts& texts) {
    return Codec<Value>::format(setting, Codec<Value>::parse(setting, texts));
  };
}

}  // namespace shardgrad::cli
