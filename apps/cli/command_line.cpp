#include "shardgrad/apps/cli/command_line.h"

#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/dist/run.h"
#include "shardgrad/io/checkpoint/mapped_extent.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad::cli {
namespace {

std::string as_flag(std::string_view name, std::string_view value) {
  std::string flag = fmt::format("--{}", name);
  std::ranges::replace(flag, '_', '-');
  return value.empty() ? flag : fmt::format("{} {}", flag, value);
}

std::string help_of(const Setting& setting) {
  std::string help = setting.help;
  if (!setting.choices.empty()) help += ": " + detail::joined(setting.choices, ", ");
  const std::string value = detail::joined(setting.get().value_or(Texts()), ",");
  if (!setting.is_switch() && !value.empty()) help += " [" + value + "]";
  return help;
}

CLI::Option* add_option(CLI::App& app, const Setting& setting) {
  const std::string help = help_of(setting);
  if (setting.is_positional) {
    CLI::Option* word = app.add_option(setting.name, CLI::callback_t(), help)->required()->type_name("");
    return setting.takes_words ? word->expected(1, -1)->allow_extra_args() : word;
  }
  if (setting.is_switch()) return app.add_flag("--" + setting.name, help)->group(setting.heading);
  CLI::Option* option =
      app.add_option("--" + setting.name, CLI::callback_t(), help)->group(setting.heading)->take_all();
  if (setting.takes_words) option->expected(1, -1)->allow_extra_args();
  if (setting.member.is_list && !setting.takes_words) return option->type_name("A,B");
  return option->type_name(setting.is_quoted() ? "TEXT" : "N");
}

// A flag that is given again replaces a single value, and extends a list.
Texts texts_of(const Setting& setting, const Texts& results) {
  if (!setting.member.is_list) return {results.back()};
  if (setting.takes_words) return results;
  Texts texts;
  for (const std::string& result : results)
    std::ranges::copy(detail::split(result, ','), std::back_inserter(texts));
  return texts;
}

}  // namespace

std::optional<SettingValues> parse_command_line(const SettingTable& table, const Invocation& call,
                                                const Usage& usage) {
  std::set<std::string> names{"help"};
  for (const Setting& setting : table.rows()) names.insert(setting.name);
  detail::set_known_settings(std::move(names));
  CLI::App app(usage.purpose, call.program);
  app.footer("Example:\n  " + usage.example);
  app.allow_extras();
  app.set_version_flag("--version", call.program + " " SHARDGRAD_VERSION);
  std::vector<const CLI::Option*> options;
  options.reserve(table.rows().size());
  for (const Setting& setting : table.rows()) options.push_back(add_option(app, setting));

  try {
    app.parse(Texts(call.arguments.rbegin(), call.arguments.rend()));
  } catch (const CLI::Success& request) {
    if (call.speaks()) app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail<InputError>("{}; see {} --help", error.what(), call.program);
  }
  if (const Texts extras = app.remaining(); !extras.empty()) {
    table.fail_unknown(extras[0].starts_with('-') ? "unknown flag" : "unexpected argument", "--",
                       extras[0].substr(0, extras[0].find('=')));
  }

  SettingValues values;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const Setting& setting = table.rows()[i];
    if (options[i]->count() > 0) values[setting.name] = texts_of(setting, options[i]->results());
  }
  return values;
}

std::optional<std::string> peek_flag(const Invocation& call, const std::string& name) {
  const std::string flag = "--" + name;
  const Texts& words = call.arguments;
  for (auto word = words.rbegin(); word != words.rend(); ++word) {
    if (word->starts_with(flag + "=")) return word->substr(flag.size() + 1);
    if (*word == flag && word != words.rbegin()) return word[-1];
  }
  const std::optional<std::string> file = name == "config" ? std::nullopt : peek_flag(call, "config");
  return file ? peek_toml(*file, name) : std::nullopt;
}

bool read_command_line(const SettingTable& table, const Invocation& call, const Usage& usage) {
  const std::optional<SettingValues> values = parse_command_line(table, call, usage);
  if (values) table.set(*values);
  return values.has_value();
}

int run_program(int argc, char** argv, const std::function<int(const Invocation&)>& body) {
  detail::set_setting_speller(as_flag);
  // A file size limit then fails the write, with a message, instead of killing the rank.
  std::signal(SIGXFSZ, SIG_IGN);
  // Input files are kept open, as far as this limit allows.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  detail::skip_hdf5_clean_up();
  detail::catch_mapping_faults();
  return run([&](const Communicator& world) {
    return body({std::filesystem::path(argv[0]).filename(), {argv + 1, argv + argc}, world});
  });
}

}  // namespace shardgrad::cli
