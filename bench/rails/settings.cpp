#include "bench/rails/settings.hpp"

#include <algorithm>

#include "core/process.hpp"

namespace shakedown::bench::rails {
namespace {

constexpr std::uint64_t kMostMessageBytes = std::uint64_t{1} << 30;

std::optional<int> nccl_setting(const char* variable, int most) {
  const auto value = parse_integer(environment_value(variable));
  return value >= 0 && value <= most ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

// The site's jobs use NCCL's, and on RoCE only that class may be lossless.
int option_or_nccl(const Options& options, const std::string& name, const char* variable, int most) {
  return options.given(name) ? static_cast<int>(options.integer(name, 0, most))
                             : nccl_setting(variable, most).value_or(0);
}

DeviceFilter read_devices(const Options& options) {
  if (!options.given("devices")) return {};
  const std::string list = options.text("devices");
  DeviceFilter filter{.excludes = list.starts_with('^')};
  // NCCL_IB_HCA marks exact names with =, and ours always are.
  for (const std::string& name :
       split(std::string_view(list).substr(std::min(list.find_first_not_of("^="), list.size())), ','))
    filter.names.emplace_back(trim(name));
  if (filter.names.empty() || std::ranges::count(filter.names, "") > 0)
    Options::refuse("devices", "needs names with commas between them, such as mlx5_0,mlx5_1:1");
  return filter;
}

}  // namespace

bool DeviceFilter::allows(const std::string& device, int port) const {
  const bool is_named =
      std::ranges::count(names, device) + std::ranges::count(names, device + ':' + std::to_string(port)) > 0;
  return names.empty() || is_named != excludes;
}

std::vector<Option> declared_options() {
  return pairs::with_scan_options(
      {{"operation", 0, "NAME", "", "write or read; may be repeated (default: both)", true},
       {"memory", 0, "WHERE", "", "host or gpu; may be repeated (default: both on GPUs, and otherwise host)", true},
       {"size", 's', "SIZE", "1M", "of each message"},
       {"qp", 'q', "N", "4", "queue pairs of each port; several spread over a NIC's planes and the fabric's paths"},
       {"tx-depth", 't', "N", "16", "messages in flight on each queue pair"},
       {"devices", 'd', "LIST", "",
        "only these, such as mlx5_0,mlx5_1:1, or after ^ all but these (default: the fabric's)"},
       {"rails", 0, "N", "", "fail if the fabric has fewer rails than this"},
       {"port-rate", 0, "GBIT/S", "", "hold the rails to this rate (default: the ports' own, or their PCIe link's)"},
       {"gid-index", 'x', "N", "", "(default: NCCL_IB_GID_INDEX if that is routable, or else a routable RoCE v2 GID)"},
       {"tclass", 0, "N", "", "traffic class (default: NCCL_IB_TC, or 0)"},
       {"sl", 0, "N", "", "service level (default: NCCL_IB_SL, or 0)"},
       {"pkey-index", 0, "N", "", "InfiniBand partition (default: NCCL_IB_PKEY, or 0)"}},
      {.scan = "quick", .pair_time = "250ms", .tolerance_percent = "10"});
}

Settings read_settings(const Options& options) {
  Settings settings{.scan = pairs::read_scan_settings(options),
                    .route = {.traffic_class = option_or_nccl(options, "tclass", "NCCL_IB_TC", 255),
                              .service_level = option_or_nccl(options, "sl", "NCCL_IB_SL", 15),
                              .pkey_index = option_or_nccl(options, "pkey-index", "NCCL_IB_PKEY", 65535)},
                    .devices = read_devices(options),
                    .gid = {.preferred = nccl_setting("NCCL_IB_GID_INDEX", 255)}};
  if (options.given("memory")) settings.memories = options.choices("memory", {"host", "gpu"});
  const Strings operations =
      options.given("operation") ? options.choices("operation", {"write", "read"}) : Strings{"write", "read"};
  if (std::ranges::count(operations, "write") > 0) settings.operations.push_back(mpi::verbs::Operation::kWrite);
  if (std::ranges::count(operations, "read") > 0) settings.operations.push_back(mpi::verbs::Operation::kRead);
  settings.load = {.message_bytes = options.bytes("size"),
                   .queue_pairs = static_cast<int>(options.integer("qp", 1, 64)),
                   .depth = static_cast<int>(options.integer("tx-depth", 1, 512)),
                   .duration_s = settings.scan.pair_time_s,
                   .timeout_s = settings.scan.timeout_s};
  if (settings.load.message_bytes == 0 || settings.load.message_bytes > kMostMessageBytes)
    Options::refuse("size", "must be from 1 to 1G");
  if (options.given("gid-index")) settings.gid.forced = static_cast<int>(options.integer("gid-index", 0, 255));
  if (options.given("rails")) settings.rails = static_cast<std::size_t>(options.integer("rails", 1, 1024));
  if (options.given("port-rate")) {
    const double gigabits = parse_real(options.text("port-rate")).value_or(0);
    if (!(gigabits > 0 && gigabits < 1e6)) Options::refuse("port-rate", "must be a number of Gb/s, such as 400");
    settings.port_bits_per_s = gigabits * 1e9;
  }
  return settings;
}

}  // namespace shakedown::bench::rails
