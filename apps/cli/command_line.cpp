#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::ctr::detail {
namespace {

CLI::Option* add_option(CLI::App& app, const Flag& flag) {
  std::string help = flag.help;
  if (!flag.choices.empty()) help += ": " + joined(flag.choices, ", ");
  if (const std::string value = joined(flag.get(), ",");
      !flag.optional && !flag.is_switch() && !value.empty())
    help += " [" + value + "]";
  if (flag.positional) return app.add_option(flag.name, CLI::callback_t(), help)->required()->type_name("");
  if (flag.is_switch()) return app.add_flag("--" + flag.name, std::as_const(help))->group(flag.group);
  CLI::Option* option =
      app.add_option("--" + flag.name, CLI::callback_t(), help)->group(flag.group)->take_all();
  if (flag.words) option->expected(1, -1)->allow_extra_args();
  return option->type_name(flag.is_list() && !flag.words ? "A,B" : flag.is_text() ? "TEXT" : "N");
}

// A flag that is given again replaces a single value, and extends a list.
std::vector<std::string> texts_of(const Flag& flag, const std::vector<std::string>& results) {
  if (!flag.is_list()) return {results.back()};
  if (flag.words) return results;
  std::vector<std::string> texts;
  for (const std::string& result : results)
    std::ranges::copy(shardgrad::detail::split(result, ','), std::back_inserter(texts));
  return texts;
}

}  // namespace

std::optional<FlagValues> FlagSet::parse(const Usage& usage, const std::vector<std::string>& arguments,
                                         bool speaks) const {
  CLI::App app(usage.purpose, usage.program);
  app.footer("Example:\n  " + usage.example);
  app.allow_extras();
  app.set_version_flag("--version", usage.program + " " SHARDGRAD_VERSION);
  std::vector<const CLI::Option*> options;
  options.reserve(flags_.size());
  for (const Flag& flag : flags_) options.push_back(add_option(app, flag));
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::Success& request) {
    if (speaks) app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail<InputError>("{}; see {} --help", error.what(), usage.program);
  }
  if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    fail_unknown(extras[0].starts_with('-') ? "unknown flag" : "unexpected argument", "--",
                 extras[0].substr(0, extras[0].find('=')));
  }
  FlagValues values;
  for (std::size_t i = 0; i < flags_.size(); ++i) {
    if (options[i]->count() > 0) values[flags_[i].name] = texts_of(flags_[i], options[i]->results());
  }
  return values;
}

}  // namespace shardgrad::ctr::detail
