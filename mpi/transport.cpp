#include "mpi/transport.hpp"

#include <link.h>

#include <algorithm>

#include "core/process.hpp"

namespace shakedown::mpi {
namespace {

/// File names without ".so" and what follows it, sorted.
Strings loaded_libraries() {
  Strings names;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
        const std::string name = Path(library->dlpi_name).filename();
        static_cast<Strings*>(list)->push_back(name.substr(0, name.find(".so")));
        return 0;
      },
      &names);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace

std::string describe_transport(const Strings& plugin_prefixes, const Strings& variables) {
  Strings plugins;
  for (const std::string& name : loaded_libraries()) {
    const auto starts_name = [&name](const std::string& prefix) { return name.starts_with(prefix); };
    if (std::any_of(plugin_prefixes.begin(), plugin_prefixes.end(), starts_name)) plugins.push_back(name);
  }
  Strings facts{plugins.empty() ? "built-in transports" : "loaded " + join(plugins, ", ")};
  for (const std::string& variable : variables) {
    const std::string value = environment_value(variable.c_str());
    if (!value.empty()) facts.push_back(variable + "=" + printable(value));
  }
  return join(facts, "; ");
}

}  // namespace shakedown::mpi
