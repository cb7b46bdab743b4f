#include "core/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <sstream>

#include "core/error.hpp"
#include "core/units.hpp"

namespace shakedown {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpColumns = 100;

po::options_description to_boost(const std::string& title, const std::vector<Option>& options) {
  po::options_description description(title, kHelpColumns);
  for (const Option& option : options) {
    const std::string names = option.letter == 0 ? option.name : option.name + ',' + option.letter;
    const std::string help =
        option.default_value.empty() ? option.help : fmt::format("{} (default: {})", option.help, option.default_value);
    if (option.value_name.empty()) {
      description.add_options()(names.c_str(), help.c_str());
      continue;
    }
    auto* value = po::value<std::string>()->value_name(option.value_name);
    if (!option.bare_value.empty()) value->implicit_value(option.bare_value);
    description.add_options()(names.c_str(), value, help.c_str());
  }
  return description;
}

std::vector<po::option> parse(const std::vector<Option>& declared, const Strings& arguments) {
  const po::options_description description = to_boost("", declared);
  try {
    return po::command_line_parser(arguments)
        .options(description)
        .style(po::command_line_style::default_style & ~po::command_line_style::allow_guessing)
        .run()
        .options;
  } catch (const po::unknown_option& error) {
    Strings names;
    for (const Option& option : declared) names.push_back("--" + option.name);
    const std::string word = error.get_option_name().substr(0, error.get_option_name().find('='));
    throw InputError(fmt::format("unknown option '{}'; {}", printable(word), suggest(word, names)));
  } catch (const po::error& error) {
    throw InputError(printable(error.what()));
  }
}

std::string without_spelling(const std::string& word) {
  if (word.starts_with('-')) return word;
  return replace_all(replace_all(to_lower(word), "_", ""), "-", "");
}

template <typename Parser>
auto parse_value(const std::string& name, const std::string& text, Parser parser) {
  try {
    return parser(text);
  } catch (const InputError& error) {
    Options::refuse(name, error.what());
  }
}

}  // namespace

Options::Options(const std::vector<Option>& declared, const Strings& arguments, std::size_t max_operands) {
  for (const Option& option : declared) defaults_[option.name] = option.default_value;
  for (const po::option& found : parse(declared, arguments)) {
    if (found.string_key.empty() && operands_.size() < max_operands) {
      operands_.push_back(join(found.value, ""));
      continue;
    }
    const auto option = std::ranges::find(declared, found.string_key, &Option::name);
    if (option == declared.end()) {
      throw InputError(fmt::format("'{}' belongs to no option", printable(join(found.original_tokens, " "))));
    }
    if (given(option->name) && !option->repeatable && !option->value_name.empty()) {
      refuse(option->name, "given more than once");
    }
    given_[option->name].push_back(found.value.empty() ? option->bare_value : found.value.front());
  }
}

Strings Options::texts(const std::string& name) const { return given(name) ? given_.at(name) : Strings{}; }

std::string Options::text(const std::string& name) const {
  return given(name) ? given_.at(name).back() : defaults_.at(name);
}

std::int64_t Options::integer(const std::string& name, std::int64_t min, std::int64_t max) const {
  const auto number = parse_integer(text(name));
  if (!number || *number < min || *number > max) {
    refuse(name, fmt::format("'{}' is not a whole number from {} to {}", printable(text(name)), min, max));
  }
  return *number;
}

std::uint64_t Options::bytes(const std::string& name) const { return parse_value(name, text(name), parse_bytes); }

double Options::duration_s(const std::string& name) const { return parse_value(name, text(name), parse_duration_s); }

bool Options::boolean(const std::string& name) const {
  return index_of_choice(name, text(name), {"0", "1", "false", "true"}) % 2 == 1;
}

std::string Options::choice(const std::string& name, const Strings& allowed) const {
  return allowed.at(index_of_choice(name, text(name), allowed));
}

Strings Options::choices(const std::string& name, const Strings& allowed) const {
  Strings chosen = texts(name);
  for (std::string& word : chosen) word = allowed.at(index_of_choice(name, word, allowed));
  return chosen;
}

std::size_t Options::index_of_choice(const std::string& name, const std::string& word, const Strings& allowed) {
  const auto chosen = std::ranges::find(allowed, without_spelling(word), without_spelling);
  if (chosen == allowed.end()) refuse(name, fmt::format("'{}' is not one of {}", printable(word), join(allowed, ", ")));
  return static_cast<std::size_t>(chosen - allowed.begin());
}

void Options::refuse(const std::string& name, const std::string& why) {
  throw InputError(fmt::format("--{}: {}", name, why));
}

std::string describe_options(const std::string& title, const std::vector<Option>& options) {
  std::ostringstream text;
  text << to_boost(title, options);
  return text.str();
}

}  // namespace shakedown
