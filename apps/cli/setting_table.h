#pragma once

#include <map>
#include <set>

#include "shardgrad/apps/cli/setting.h"

namespace shardgrad {
struct TextLayout;
}

namespace shardgrad::cli {

/// By the setting's name.
using SettingValues = std::map<std::string, Texts>;

/// The settings of one program or command, bound to variables that outlive it.
class SettingTable {
 public:
  /// Whose settings these are: a trainer's, or those of a model of one's own.
  struct Owner {
    std::string name;
    std::string plugin_hash;  ///< empty unless it is a plug-in
    std::string defaults;     ///< as TOML
  } owner;

  /// Settings that are added from now on go under this heading.
  void section(std::string heading, Lifetime lifetime);
  /// Throws if the name is taken. The reference is valid until the next addition.
  Setting& add(Setting setting);
  Setting& add(std::string name, Member member, std::string help);
  Setting& add_positional(std::string name, Member member, std::string help);

  const std::vector<Setting>& rows() const { return rows_; }
  /// Null if there is none.
  const Setting* find(std::string_view name) const;
  [[noreturn]] void fail_unknown(std::string_view place, std::string_view dashes,
                                 std::string_view name) const;

  /// Throws for a name that the table lacks.
  void set(const SettingValues& values) const;
  /// The names of those that were chosen.
  std::set<std::string> chosen() const;
  /// Of all that are saved with a run, defaults too.
  SettingValues saved_values() const;
  /// Throws for a value that `set` would refuse, however it got there.
  void check() const;

 private:
  std::vector<Setting> rows_;
  std::string heading_ = "Options";
  Lifetime lifetime_ = Lifetime::call;
};

/// How text files are written.
void add_layout(SettingTable& table, TextLayout& layout);

/// What a TOML file says, not yet set. A key may have underscores for dashes. One that the table lacks is an
/// error, unless it is to be `passed_over`.
SettingValues read_toml(const SettingTable& table, const std::string& path, const Texts& passed_over);

/// The text that such a file has for one key, before there is a table to read it with.
std::optional<std::string> peek_toml(const std::string& path, const std::string& key);
/// Gives its owner's defaults to the settings that were not chosen: all, or those of one lifetime.
void set_defaults(const SettingTable& table, std::optional<Lifetime> only = {});
/// The table's `saved_values`, as such a file.
std::string to_toml(const SettingTable& table);

}  // namespace shardgrad::cli
