#pragma once

#include <set>
#include <string>
#include <string_view>

namespace shakedown {

/// Orders names as people do: n2 before n10.
struct NaturalOrder {
  bool operator()(const std::string& left, const std::string& right) const;
};

using NodeSet = std::set<std::string, NaturalOrder>;

/// The names in a Slurm host list such as "gpu[01-04,7],r[1-2]n[1-8]". Throws InputError, also past a million names.
NodeSet expand_hostlist(std::string_view hostlist);

/// The shortest usual spelling: "n[1-3,7]".
std::string compress_hostlist(const NodeSet& nodes);

NodeSet operator|(const NodeSet& left, const NodeSet& right);
NodeSet operator&(const NodeSet& left, const NodeSet& right);
NodeSet operator-(const NodeSet& left, const NodeSet& right);

}  // namespace shakedown
