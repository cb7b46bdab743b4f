#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/xids.hpp"

// What `shakedown scan` and `shakedown xid` print.
namespace shakedown::report {

struct ScannedEvent {
  const KernelEvent& event;
  const analysis::Rule& rule;
  std::uint64_t line = 0;
  std::string_view node;
  std::string_view time;
};

/// Appends one line.
void append_event_json(std::string& out, const ScannedEvent& scanned);

/// Counts repeats, and explains each different event once.
class ScanSummary {
 public:
  void add(const ScannedEvent& scanned);
  [[nodiscard]] std::string text(const std::string& source_name, std::uint64_t line_count) const;

 private:
  struct Row {
    KernelEvent event;
    const analysis::Rule* rule = nullptr;
    std::string node;
    std::string first_time;
    std::uint64_t first_line = 0;
    std::uint64_t count = 0;
  };
  static std::string node_text(const std::string& node, const std::vector<const Row*>& rows);

  /// By rule, code, whether injected, node, and address or drive.
  /// Lets a row be found without copying its texts.
  struct KeyOrder {
    using is_transparent = void;
    using View = std::tuple<const analysis::Rule*, int, bool, std::string_view, std::string_view>;
    bool operator()(const View& left, const View& right) const { return left < right; }
  };

  std::map<std::tuple<const analysis::Rule*, int, bool, std::string, std::string>, Row, KeyOrder> rows_;
  std::uint64_t events_ = 0;
  std::uint64_t unlisted_ = 0;
};

/// `rules` are those under `key`, which is empty for all of them, or the rule for unknown codes.
std::string rules_text(const std::string& key, const std::vector<analysis::Rule>& rules);
std::string rules_json(const std::string& key, const std::vector<analysis::Rule>& rules);

}  // namespace shakedown::report
