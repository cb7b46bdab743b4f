// RDMA ports and network cards.

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "core/error.hpp"
#include "health/checks/catalogue.hpp"
#include "health/checks/expected.hpp"

namespace shakedown::health {
namespace {

CheckResult only_warn(const CheckResult& result) {
  return result.status == Status::kFail ? warn(result.reason) : result;
}

using PortJudge = std::function<CheckResult(const ExpectedPort&, const node::RdmaPort&)>;

CheckResult judge_port(const ExpectedPort& expected, const Facts& facts, const CheckResult& when_gone,
                       const PortJudge& judge) {
  if (expected.device.empty()) return when_gone;
  const auto reading = facts.rdma.find(expected.device);
  if (reading == facts.rdma.end()) return unknown("the port has not been read yet");
  if (!reading->second) return unknown("the port could not be read: " + reading->second.why);
  const auto& ports = reading->second->ports;
  const auto port = std::ranges::find(ports, expected.number, &node::RdmaPort::number);
  if (port == ports.end()) return when_gone;
  return port->state.empty() ? unknown("the port does not tell its state") : judge(expected, *port);
}

CheckResults for_each_port(const Facts& facts, const CheckResult& when_gone, const PortJudge& judge) {
  CheckResults results;
  for (const ExpectedPort& expected : expected_ports(facts)) {
    const CheckResult result = judge_port(expected, facts, when_gone, judge);
    results.push_back(about(expected.part(), expected.is_rail ? result : only_warn(result)));
  }
  return or_skip(results, "no RDMA port is expected to be up");
}

std::optional<std::int64_t> counter(const node::RdmaPort& port, const std::string& name) {
  const auto found = port.counters.find(name);
  return found == port.counters.end() ? std::nullopt : std::optional(found->second);
}

CheckResult judge_verbs(const Reading<RdmaFacts>& device) {
  if (device.hung) return fail_softly("the card's control path hangs: " + device.why, Remedy::kReboot);
  if (!device) return unknown("the card could not be read: " + device.why);
  if (!device->verbs) return skip("no port is ACTIVE, or there is no /dev/infiniband");
  const node::VerbsAnswer& answer = *device->verbs;
  if (answer.failed_call.empty()) return pass();
  const std::string why =
      answer.failed_call + " failed" + (answer.error == 0 ? std::string() : ": " + errno_text(answer.error));
  // A job can use up the card's resources, and libibverbs may be missing.
  const bool is_the_cards = answer.error == ETIMEDOUT || answer.error == EIO || answer.error == ENXIO;
  return is_the_cards ? fail_softly("the port is ACTIVE, but " + why, Remedy::kReboot) : unknown(why);
}

// Each interface that storage needs, with a mount that it serves. That is empty where the site names the interface.
std::map<std::string, std::string> storage_interfaces(const Facts& facts) {
  std::map<std::string, std::string> interfaces;
  for (const std::string& name : facts.settings.storage_interfaces) interfaces.try_emplace(name);
  if (!interfaces.empty()) return interfaces;
  for (const ExpectedMount& mount : expected_mounts(facts)) {
    const Part* known = facts.baseline.find("mount", mount.path);
    if (known != nullptr && !known->text("interface").empty() && (mount.mounted != nullptr || mount.must_be_mounted)) {
      interfaces.try_emplace(known->text("interface"), mount.path);
    }
  }
  return interfaces;
}

}  // namespace

CheckResults check_rails(const Facts& facts, History&) {
  const auto judge = [](const ExpectedPort& expected, const node::RdmaPort& port) {
    const std::string where = port.pci_function.empty() ? "" : " at " + port.pci_function;
    if (port.state == "DOWN") return fail(fmt::format("the port{} is DOWN ({})", where, port.physical_state));
    if (!port.is_active()) {
      return fail_softly(
          fmt::format("the port{} is {}: it has a link, and no subnet manager has set it up", where, port.state));
    }
    if (!port.rate_bits_per_s || port.rate_bits_per_s >= expected.rate_bits_per_s) return pass();
    const std::string why = fmt::format("the port{} runs at {:g} Gb/s, and should at {:g}", where,
                                        *port.rate_bits_per_s / 1e9, *expected.rate_bits_per_s / 1e9);
    // A bond that has lost a link is doing what it is for.
    return contains(port.device, "bond") ? warn(why) : fail_softly(why);
  };
  return for_each_port(facts, fail("the port is gone"), judge);
}

CheckResults check_link_outages(const Facts& facts, History& history) {
  return for_each_port(
      facts, unknown("the port is gone"), [&](const ExpectedPort& expected, const node::RdmaPort& port) {
        const node::NetInterface* interface =
            port.link_layer == "Ethernet" ? find_interface(facts, port.netdev) : nullptr;
        const auto times_down = interface != nullptr ? interface->times_down : counter(port, "link_downed");
        // The counter stops at 255, and is not read while the port is down, so what is seen counts too.
        const bool is_down = port.state == "DOWN";
        const bool was_down = history.exchange("down " + expected.name, is_down ? 1 : 0) != 0;
        const std::int64_t seen = history.total("seen down " + expected.name, is_down && !was_down ? 1 : 0, kHourS);
        const std::string key = "downs " + expected.name;
        const std::int64_t counted = history.total(key, times_down ? history.rise(key, *times_down) : 0, kHourS);
        const std::int64_t outages = std::max(seen, counted);
        if (outages == 0) return pass();
        const std::string why =
            "the link went down " + count_of(static_cast<std::size_t>(outages), "time") + " in the last hour";
        return outages >= facts.settings.link_flaps_per_hour ? fail(why) : warn(why);
      });
}

CheckResults check_link_errors(const Facts& facts, History& history) {
  // InfiniBand allows one bad bit in 10^12, which is 120 symbol errors an hour on its slowest link.
  constexpr std::int64_t kErrorsPerHour = 120;
  return for_each_port(
      facts, unknown("the port is gone"), [&](const ExpectedPort& expected, const node::RdmaPort& port) {
        CheckResult result = skip("the port has no error counters, or is down");
        for (const char* name : kLinkErrorCounters) {
          const auto count = counter(port, name);
          if (!count) continue;
          const std::int64_t errors = history.rise_in_last_hour(fmt::format("{} {}", name, expected.name), *count);
          if (errors >= kErrorsPerHour) {
            result = warn(fmt::format("{} rose by {} in the last hour; suspect the cable", name, errors));
          } else if (result.status == Status::kSkip) {
            result = pass();
          }
        }
        return result;
      });
}

CheckResults check_verbs(const Facts& facts, History&) {
  const std::vector<ExpectedPort> expected = expected_ports(facts);
  CheckResults results;
  for (const auto& [name, device] : facts.rdma) {
    const auto port = std::ranges::find(expected, name, &ExpectedPort::device);
    if (port != expected.end()) {
      results.push_back(about(port->part(), port->is_rail ? judge_verbs(device) : only_warn(judge_verbs(device))));
    } else if (device.hung) {
      // One that has hung since it was first seen may well be a rail.
      const bool may_be_rail = !facts.settings.rdma_ports && facts.baseline.unread.contains("port");
      results.push_back(
          about("nic " + name + ":1", may_be_rail ? judge_verbs(device) : only_warn(judge_verbs(device))));
    }
  }
  return or_skip(results, "no RDMA port is expected to be up");
}

CheckResults check_nics_present(const Facts& facts, History&) {
  const std::vector<const Part*> known = facts.baseline.of_kind("nic");
  const auto& pci = facts.host->pci;
  const bool too_few = std::ranges::count(pci, "nic", &node::PciDevice::kind) < std::ssize(known);
  CheckResults results;
  for (const Part* nic : known) {
    const auto now = std::ranges::find(pci, nic->id, &node::PciDevice::function);
    const std::string name = nic->text("interface").empty() ? "the card" : "the card of " + nic->text("interface");
    CheckResult result = pass();
    if (now == pci.end()) {
      result = too_few ? fail(name + " is gone from the PCI bus", Remedy::kReboot) : skip("the card has moved");
    } else if (now->driver.empty() && !nic->text("driver").empty()) {
      result = fail_softly(name + " has lost its driver, " + nic->text("driver"), Remedy::kReboot);
    }
    // Clouds take a bonded card away while they service the host.
    const bool is_needed = nic->flag("up") && !nic->flag("bonded");
    results.push_back(about("nic " + nic->id, is_needed ? result : only_warn(result)));
  }
  return or_skip(results, "the baseline has no network card");
}

CheckResults check_storage_nics(const Facts& facts, History&) {
  CheckResults results;
  for (const auto& [name, mount] : storage_interfaces(facts)) {
    const node::NetInterface* interface = find_interface(facts, name);
    const std::string what = mount.empty() ? "the storage interface" : "the interface to " + mount;
    const auto space = facts.space.find(mount);
    const bool mount_answers = space != facts.space.end() && space->second && space->second->error == 0;
    CheckResult result = pass();
    if (interface == nullptr) {
      result = mount_answers ? warn(what + " is gone or renamed, and the mount answers") : fail(what + " is gone");
    } else if (!interface->is_up()) {
      result = fail(fmt::format("{} is {}", what, interface->state));
    }
    results.push_back(about("nic " + name, result));
  }
  return or_skip(results, "no storage interface is known");
}

}  // namespace shakedown::health
