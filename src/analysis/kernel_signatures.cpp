#include "analysis/kernel_signatures.hpp"

#include <algorithm>
#include <array>

namespace shakedown::analysis {
namespace {

// The first that matches wins.
constexpr auto kSignatures = std::to_array<Signature>({
    {"amdgpu", "uncorrectable", "amdgpu @: <amdgpu: ><{#}>uncorrectable hardware error("},
    {"amdgpu", "uncorrectable",
     "amdgpu @: <amdgpu: ><{#}><socket: #, die: #,~>^ <new >uncorrectable hardware errors "
     "detected in % block"},
    {"amdgpu", "corrected",
     "amdgpu @: <amdgpu: ><{#}><socket: #, die: #,~>^ <new >correctable hardware errors "
     "detected in % block"},
    {"amdgpu", "corrected", "amdgpu @: <amdgpu: ><{#}>[Hardware Error]: Accelerator Check Architecture"},
    {"amdgpu", "page_fault", "amdgpu @: <amdgpu: >[%] <no-><retry >page fault (src_id"},
    {"amdgpu", "ring_timeout", "amdgpu @: <amdgpu: >ring % timeout, signaled"},
    {"amdgpu", "ring_timeout", "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring % timeout"},
    {"amdgpu", "reset", "amdgpu @: <amdgpu: >GPU reset begin!"},
    {"amdgpu", "reset_failed", "amdgpu @: <amdgpu: >GPU Recovery Failed"},
    {"amdgpu", "reset_failed", "amdgpu @: <amdgpu: >ASIC reset failed with error"},
    {"amdgpu", "reset_failed", "amdgpu @: <amdgpu: >GPU reset end with ret = -"},
    {"amdgpu", "off_bus", "amdgpu @: <amdgpu: >device lost from bus"},

    {"nic", "command_timeout", "mlx5_core @: %:(pid #): %(0x$) timeout. Will cause a leak"},
    {"nic", "command_timeout", "mlx5_core @: %:(pid #): cmd[#]: %(0x$) No done completion"},
    {"nic", "firmware", "mlx5_core @< %>: <%:(pid #): >device's health compromised"},
    {"nic", "firmware", "mlx5_core @: %:(pid #): Health issue observed, "},
    {"nic", "firmware", "mlx5_core @: %:(pid #): Fatal error # detected"},
    {"nic", "firmware", "mlx5_core @: %:(pid #): synd 0x$: firmware internal error"},
    {"nic", "firmware", "mlx5_core @: %:(pid #): synd 0x$: unrecoverable hardware error"},
    {"nic", "firmware", "mlx5_core @: %:(pid #): health recovery failed"},
    {"nic", "hot", "mlx5_core @: %:(pid #): High temperature on sensors"},
    {"nic", "module", "mlx5_core @: <%:(pid #): >Port module event[error]"},
    {"nic", "power", "mlx5_core @: %:(pid #): Detected insufficient power"},
    {"nic", "transmit_timeout", "mlx5_core @ %: TX timeout detected"},
    {"nic", "transmit_timeout", "<& @ %: >NETDEV WATCHDOG: <CPU: #: ><% (%): >transmit queue # timed out"},

    {"pcie_aer", "corrected", "& @: <AER:~>PCIe Bus Error: severity=Correct"},
    {"pcie_aer", "nonfatal", "& @: <AER:~>PCIe Bus Error: severity=Uncorrect% (Non-Fatal)"},
    {"pcie_aer", "severe", "& @: <AER:~>PCIe Bus Error: severity=Uncorrect% (Fatal)"},
    {"pcie_aer", "corrected", "& @: AER: <Multiple >Corrected error <message >received"},
    {"pcie_aer", "corrected", "& @: AER: <Multiple >Correctable error <message >received"},
    {"pcie_aer", "nonfatal", "& @: AER: <Multiple >Uncorrect% (Non-Fatal) error <message >received"},
    {"pcie_aer", "severe", "& @: AER: <Multiple >Uncorrect% (Fatal) error <message >received"},
    {"pcie_aer", "severe", "& @: DPC: containment event"},
    {"pcie_aer", "severe", "& @: AER: <D><d>evice recovery failed"},
    {"pcie_aer", "reported", "& @: <AER: >aer_status: 0x$"},

    {"nvme", "reset", "nvme nvme#: I/O <tag ># <(%) ><opcode 0x$ ><(% Cmd) ><(%) >QID # timeout, reset controller"},
    {"nvme", "dead", "nvme nvme#: I/O <tag ># <(%) ><opcode 0x$ ><(% Cmd) ><(%) >QID # timeout, disable controller"},
    {"nvme", "timeout", "nvme nvme#: I/O <tag ># <(%) ><opcode 0x$ ><(% Cmd) ><(%) >QID # timeout, aborting"},
    {"nvme", "timeout", "nvme nvme#: I/O <tag ># <(%) >QID # timeout, completion polled"},
    {"nvme", "reset", "nvme nvme#: controller is down; will reset"},
    {"nvme", "dead", "nvme nvme#: Device not ready; aborting"},
    {"nvme", "dead", "nvme nvme#: Removing after probe failure"},
    {"nvme", "dead", "nvme nvme#: Disabling device after reset failure"},
    {"nvme", "io_error", "<blk_update_request: ><print_req_error: >I/O error, dev nvme#"},
    {"nvme", "io_error", "<blk_update_request: ><print_req_error: >critical medium error, dev nvme#"},

    {"memory", "corrected", "EDAC MC#: ^ CE <% ><% ><% ><% ><% >on "},
    {"memory", "uncorrected", "EDAC MC#: ^ UE <% ><% ><% ><% ><% >on "},
    {"memory", "uncorrected", "mce: Uncorrected hardware memory error"},
    {"memory", "poisoned", "Memory failure: 0x$: "},
    {"memory", "poisoned", "MCE: Killing % due to hardware memory corruption"},
    {"memory", "machine_check", "mce: [Hardware Error]: Machine check events logged"},
    {"memory", "machine_check", "<mce: >[Hardware Error]: CPU #: Machine Check"},
    {"memory", "machine_check", "EDAC % MC#: HANDLING MCE MEMORY ERROR"},
    {"memory", "machine_check", "{#}[Hardware Error]:~section_type: memory error"},

    {"lockup", "soft", "<NMI ><watchdog: >BUG: soft lockup - CPU"},
    {"lockup", "hard", "<NMI ><watchdog: ><CPU#: >Watchdog detected hard LOCKUP"},
    {"lockup", "rcu_stall", "<rcu: >INFO: rcu_% <self->detected stall"},
    {"lockup", "hung_task", "INFO: task % <% >blocked for more than"},

    {"filesystem", "unreachable", "nfs: server % not responding"},
    {"filesystem", "unreachable", "Lustre<Error>: <$-$: >%: Connection to % (at %) was lost; in progress"},
    {"filesystem", "evicted", "LustreError: <$-$: ><%: >This client was evicted"},
    {"filesystem", "error", "LustreError: $-$: "},
    {"filesystem", "error", "LustreError: #:#:(%) "},
    {"filesystem", "error", "LustreError: %: operation % to node "},
    {"filesystem", "damaged", "EXT4-fs error (device %)"},
    {"filesystem", "damaged", "EXT4-fs (%): Remounting filesystem read-only"},
    {"filesystem", "damaged", "XFS (%): Metadata corruption detected"},
    {"filesystem", "damaged", "XFS (%): Corruption of in-memory data"},
    {"filesystem", "damaged", "XFS (%): Filesystem has been shut down"},
});

constexpr std::string_view kWildcards = "#^$&%@~<>";
// It bounds the work on a line that nearly matches.
constexpr std::size_t kMaxWordBytes = 128;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_hex(char letter) { return is_digit(letter) || (letter >= 'a' && letter <= 'f'); }

template <typename Test>
std::size_t run_length(std::string_view text, Test test) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, test) - text.begin());
}

// The length of "0000:3b:00.0" at the front, or 0.
std::size_t pci_length(std::string_view text) {
  const std::size_t domain = run_length(text, is_hex);
  constexpr std::string_view kShape = ":00:00.0";
  if (domain < 4 || text.size() < domain + kShape.size()) return 0;
  const bool fits = std::ranges::equal(kShape, text.substr(domain, kShape.size()), [](char shape, char letter) {
    return shape == '0' ? is_hex(letter) : shape == letter;
  });
  return fits ? domain + kShape.size() : 0;
}

// How much of `text` one symbol of a pattern takes, or 0.
std::size_t symbol_length(char symbol, std::string_view text) {
  switch (symbol) {
    case '^':
      return text.starts_with('0') ? 0 : run_length(text, is_digit);
    case '#':
      return run_length(text, is_digit);
    case '$':
      return run_length(text, is_hex);
    case '&':
      return run_length(text, [](char letter) {
        return is_digit(letter) || (letter >= 'a' && letter <= 'z') || letter == '_' || letter == '-';
      });
    case '@':
      return pci_length(text);
    default:
      return text.starts_with(symbol) ? 1 : 0;
  }
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a pattern has wildcards.
bool opens_with(std::string_view text, std::string_view pattern, std::string_view& pci) {
  while (!pattern.empty()) {
    const char symbol = pattern.front();
    pattern.remove_prefix(1);
    if (symbol == '<') {
      if (opens_with(text, pattern, pci)) return true;
      pattern.remove_prefix(pattern.find('>'));
    } else if (symbol == '%') {
      const std::string_view word = text.substr(0, std::min(text.find(' '), kMaxWordBytes));
      // What follows is usually a space, which only the whole word can precede.
      if (pattern.starts_with(' ')) return !word.empty() && opens_with(text.substr(word.size()), pattern, pci);
      for (std::size_t length = word.size(); length > 0; --length) {
        if (opens_with(text.substr(length), pattern, pci)) return true;
      }
      return false;
    } else if (symbol == '~') {
      text.remove_prefix(run_length(text, [](char letter) { return letter == ' '; }));
    } else if (symbol != '>') {
      const std::size_t length = symbol_length(symbol, text);
      if (length == 0) return false;
      if (symbol == '@') pci = text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return true;
}

}  // namespace

std::span<const Signature> signatures() { return kSignatures; }

std::optional<SignatureMatch> match_signature(std::string_view message) {
  for (const Signature& signature : kSignatures) {
    std::string_view pci;
    if (opens_with(message, signature.pattern, pci)) return SignatureMatch{&signature, pci};
  }
  return std::nullopt;
}

std::string_view fixed_text(const Signature& signature) {
  std::string_view longest;
  for (std::string_view rest = signature.pattern; !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find_first_of(kWildcards));
    if (text.size() > longest.size()) longest = text;
    rest.remove_prefix(text.size());
    if (!rest.empty()) rest.remove_prefix(rest.starts_with('<') ? rest.find('>') + 1 : 1);
  }
  return longest;
}

}  // namespace shakedown::analysis
