#include "node/needle_filter.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace shakedown::node {
namespace {

constexpr std::size_t kWindowBytes = sizeof(std::uint64_t);
constexpr std::size_t kStrideBytes = NeedleFilter::kNeedleBytes - kWindowBytes + 1;
constexpr unsigned kHashBits = 16;

std::uint64_t window_at(const char* bytes) {
  std::uint64_t window = 0;
  std::memcpy(&window, bytes, kWindowBytes);
  return window;
}

std::size_t hash_of(std::uint64_t window) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return window * kGoldenRatio >> (64 - kHashBits);
}

}  // namespace

NeedleFilter::NeedleFilter(const Strings& needles) : maybe_(std::size_t{1} << kHashBits) {
  for (const std::string& needle : needles) {
    if (needle.size() < kNeedleBytes) throw std::invalid_argument("too short to search for: " + needle);
    const char* middle = needle.data() + (needle.size() - kNeedleBytes) / 2;
    for (std::size_t offset = 0; offset < kStrideBytes; ++offset) {
      windows_.push_back(window_at(middle + offset));
      maybe_[hash_of(windows_.back())] = 1;
    }
  }
  std::ranges::sort(windows_);
  windows_.erase(std::unique(windows_.begin(), windows_.end()), windows_.end());
}

std::size_t NeedleFilter::find(std::string_view text) const {
  constexpr std::size_t kBlockBytes = 4 * kStrideBytes;
  const std::uint8_t* maybe = maybe_.data();
  const auto worth = [&](std::size_t at) { return maybe[hash_of(window_at(text.data() + at))]; };
  for (std::size_t at = 0; at + kWindowBytes <= text.size();) {
    // One branch for four windows.
    while (at + kBlockBytes + kWindowBytes <= text.size() &&
           (worth(at) | worth(at + kStrideBytes) | worth(at + 2 * kStrideBytes) | worth(at + 3 * kStrideBytes)) == 0) {
      at += kBlockBytes;
    }
    for (const std::size_t end = at + kBlockBytes; at < end && at + kWindowBytes <= text.size(); at += kStrideBytes) {
      if (worth(at) != 0 && std::binary_search(windows_.begin(), windows_.end(), window_at(text.data() + at)))
        return at;
    }
  }
  return std::string_view::npos;
}

}  // namespace shakedown::node
