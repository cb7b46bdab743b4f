#include "report/job_readings.hpp"

#include <fmt/core.h>

#include "core/gpu_state.hpp"
#include "core/units.hpp"

namespace shakedown::report {
namespace {

// Readings joined by `separator`. Empty when none of them is known.
std::string side_text(const Fields& side, const Strings& readings, const char* separator) {
  Strings texts;
  bool any_known = false;
  for (const std::string& reading : readings) {
    const auto value = side.find(reading);
    any_known |= value != side.end();
    texts.push_back(value == side.end() ? "-" : reading_text(reading, value->second));
  }
  return any_known ? join(texts, separator) : "";
}

std::string both_ends(const PartStates& part, const Strings& readings, const char* separator = "/") {
  const std::string start = side_text(part.start, readings, separator);
  const std::string end = side_text(part.end, readings, separator);
  const auto shown = [](const std::string& text) { return text.empty() ? "-" : text; };
  if (part.end.empty() || start == end) return shown(start);
  return shown(start) + " > " + shown(end);
}

// A counter that fell was reset, and tells nothing.
std::optional<double> rise(const PartStates& part, const char* counter, double scale = 1) {
  const auto start = number_field(part.start, counter);
  const auto end = number_field(part.end, counter);
  return start && end && *end >= *start ? std::optional((*end - *start) * scale) : std::nullopt;
}

std::string quantity(std::optional<double> value, const char* unit) {
  return value ? format_quantity(*value, unit) : "-";
}

std::string traffic(const PartStates& port, const char* in_words, const char* in_bytes) {
  constexpr double kWordBytes = 4;
  const auto bytes = rise(port, in_words, kWordBytes);
  return quantity(bytes ? bytes : rise(port, in_bytes), "B");
}

// Outside multi-node NVLink the cluster's id is all zeros.
std::string nvlink_domain(const Fields& side) {
  const std::string cluster = text_field(side, "fabric_cluster");
  if (cluster.empty()) return "-";
  if (cluster.find_first_not_of("0-") == std::string::npos) return "this node";
  return cluster + '/' + text_field(side, "fabric_clique");
}

}  // namespace

std::string reading_text(const std::string& reading, const Value& value) {
  if (const auto* const flag = std::get_if<bool>(&value)) return *flag ? "yes" : "no";
  if (const auto* const number = std::get_if<std::int64_t>(&value)) {
    if (reading == "clock_reasons") return clock_reason_names(*number);
    if (reading == "recovery_action") return recovery_action_name(*number);
  }
  const auto* const real = std::get_if<double>(&value);
  return real != nullptr && reading == "rate_bits_per_s" ? fmt::format("{:g} Gb/s", *real / 1e9) : to_text(value);
}

Strings gpu_state_heading() {
  return {"PCI", "TEMP C", "SM MHZ", "THROTTLE", "ENERGY", "ECC COR/UNC", "REMAPS", "PCIE", "NVLINKS", "DOMAIN"};
}

Strings gpu_state_cells(const PartStates& gpu) {
  constexpr double kJoulesPerWh = 3600;
  return {gpu.name,
          both_ends(gpu, {"temperature_c"}),
          both_ends(gpu, {"sm_clock_mhz"}),
          both_ends(gpu, {"clock_reasons"}),
          quantity(rise(gpu, "energy_j", 1 / kJoulesPerWh), "Wh"),
          both_ends(gpu, {"ecc_corrected", "ecc_uncorrected"}),
          both_ends(gpu, {"rows_remapped_corrected", "rows_remapped_uncorrected"}),
          both_ends(gpu, {"pcie_generation", "pcie_width"}, ".0 x"),
          both_ends(gpu, {"nvlinks_active", "nvlinks"}),
          nvlink_domain(gpu.start.contains("fabric_cluster") ? gpu.start : gpu.end)};
}

Strings port_heading() { return {"PORT", "STATE", "RATE", "SENT", "RECEIVED"}; }

Strings port_cells(const PartStates& port) {
  return {port.name, both_ends(port, {"state"}), both_ends(port, {"rate_bits_per_s"}),
          traffic(port, "port_xmit_data", "tx_bytes"), traffic(port, "port_rcv_data", "rx_bytes")};
}

}  // namespace shakedown::report
