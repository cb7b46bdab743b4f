#include "bench/tcp/loss.hpp"

#include <fmt/core.h>

#include "analysis/pairs/outliers.hpp"

namespace shakedown::bench::tcp {

std::vector<Finding> loss_findings(const pairs::Network& network, const std::vector<analysis::Reading>& shares_lost) {
  if (shares_lost.empty()) {
    return {
        {.check = "measurement-skipped",
         .status = Status::kSkip,
         .reason = "No UDP datagram came through, so loss is unknown, and round trips are those of TCP's handshake.",
         .advice = "If a firewall allows one port for both TCP and UDP, give it as --port."}};
  }
  const analysis::Losses losses = analysis::locate_losses(network.nodes.size(), shares_lost);
  std::vector<Finding> findings;
  for (const auto& [node, share] : losses.nodes) {
    findings.push_back(
        {.check = "frontend-loses-packets",
         .status = Status::kWarn,
         .reason = fmt::format("{:.1f}% of the datagrams to and from this node were lost, with several partners.",
                               100 * share),
         .node = network.nodes[node],
         .component = network.ports[node][0].component,
         .advice = "Ask the provider to check the error counters of this interface and of its switch port.",
         .evidence = {{"loss", share}}});
  }
  if (!losses.pairs.empty()) {
    const analysis::Reading& worst = losses.pairs.front();
    findings.push_back(
        {.check = "frontend-loses-packets",
         .status = Status::kWarn,
         .reason = fmt::format(
             "{} of {} pairs lost datagrams, and no one node explains it. The worst, from {} to {}, lost {:.1f}%.",
             losses.pairs.size(), shares_lost.size(), network.nodes[worst.probe.from], network.nodes[worst.probe.to],
             100 * worst.value),
         .advice = "Ask the provider to check the management network's switches for drops.",
         .evidence = {{"loss", worst.value}}});
  }
  return findings;
}

}  // namespace shakedown::bench::tcp
