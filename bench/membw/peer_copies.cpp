#include <fmt/core.h>

#include <optional>

#include "bench/membw/measurements.hpp"
#include "bench/membw/rig.hpp"
#include "device/links.hpp"

namespace shakedown::bench::membw {
namespace {

using Access = device::PeerMemory::Access;

/// Each rank sends other data, so that a copy to or from the wrong device shows.
std::uint64_t seed_of(int rank) { return device::random_bits(5, rank); }

std::string without_kind(const std::string& part) { return part.starts_with("gpu ") ? part.substr(4) : part; }

/// This rank's path to another.
struct Peer {
  int rank = 0;
  std::string part;
  device::PeerMemory memory;
  Attempt attempt;
  std::vector<double> rates;
};

/// One rank's part in its node's matrix. Data is always checked by the device that holds it.
class Matrix {
 public:
  Matrix(const Session& session, const Trial& trial, Attempt attempt)
      : session_(session), node_(session.world().node()), trial_(trial), own_(std::move(attempt)) {}

  std::vector<Result> measure() {
    own_.step([this] { allocate(); });
    map_peers();
    for (int turn = 0; turn < node_.size(); ++turn) take_turn(turn);
    for (Peer& peer : peers_) peer.memory.buffer = {};
    // No rank frees its memory while another has it mapped.
    meet();
    return results();
  }

 private:
  [[nodiscard]] bool reads() const { return trial_.test.inward; }
  [[nodiscard]] device::Span outbox() const { return reads() ? shared_.buffer.span() : private_.span(); }
  [[nodiscard]] device::Span inbox() const { return reads() ? private_.span() : shared_.buffer.span(); }

  void meet() const {
    session_.waiting([this] { node_.quiet_barrier(); });
  }
  [[nodiscard]] Strings exchange(const std::string& text) const {
    return session_.waiting([&] { return node_.all_gather(text); });
  }

  void allocate() {
    if (node_.size() < 2) throw Unsupported("copies between devices need two ranks on a node");
    rig_.emplace(*session_.seat().device);
    private_ = rig_->allocate(trial_);
    shared_ = rig_->device().links().allocate_shared(device::DataType::kInt64, words_of(trial_));
    rig_->fill(outbox(), seed_of(node_.rank()));
    // Its owner touches a page first, and so decides its NUMA node.
    rig_->clear(inbox());
  }

  // A rank that could not start says so itself, and is left out by the others.
  void map_peers() {
    const Strings handles = exchange(own_.is_valid() ? shared_.handle : "");
    const Strings parts = exchange(session_.seat().component);
    for (std::size_t rank = 0; rank < handles.size() && own_.is_valid(); ++rank) {
      if (static_cast<int>(rank) == node_.rank() || handles[rank].empty()) continue;
      Peer& peer = peers_.emplace_back(Peer{.rank = static_cast<int>(rank), .part = parts[rank]});
      peer.attempt.step([&] {
        peer.memory = rig_->device().links().map_peer(handles[rank], device::DataType::kInt64, words_of(trial_));
        if (peer.memory.access != Access::kMapped) throw Unsupported(peer.memory.reason);
      });
    }
  }

  void copy_once(Peer& peer, std::int64_t loops) {
    if (!reads()) return peer.rates.push_back(rig_->time_copies(loops, outbox(), peer.memory.buffer.span()));
    rig_->clear(inbox());
    peer.rates.push_back(rig_->time_copies(loops, peer.memory.buffer.span(), inbox()));
    rig_->check(inbox(), seed_of(peer.rank), "after a copy between devices");
  }

  void take_turn(int copier) {
    const bool is_written_to = copier != node_.rank() && !reads() && own_.is_valid();
    Attempt arrival;
    for (std::int64_t sample = 0; sample <= trial_.samples; ++sample) {
      if (is_written_to) arrival.step([&] { rig_->clear(inbox()); });
      meet();
      for (Peer& peer : peers_) {
        if (copier == node_.rank()) peer.attempt.step([&] { copy_once(peer, loops_in_sample(trial_, sample)); });
      }
      meet();
      if (is_written_to) arrival.step([&] { rig_->check(inbox(), seed_of(copier), "after a copy between devices"); });
    }
    const Strings arrivals = exchange(fmt::format("{}{}", static_cast<int>(arrival.status), arrival.reason));
    for (Peer& peer : peers_) {
      // An inbox that nothing was written to is no news.
      if (copier != node_.rank() || !peer.attempt.is_valid()) continue;
      const std::string& word = arrivals.at(static_cast<std::size_t>(peer.rank));
      peer.attempt = {static_cast<Status>(word.at(0) - '0'), word.substr(1)};
    }
  }

  [[nodiscard]] std::vector<Result> results() const {
    Fields params = params_of(trial_);
    params["ranks"] = std::int64_t{node_.size()};
    if (!own_.is_valid()) return {concluded(own_, session_.device_result(params), {})};
    std::vector<Result> all;
    for (const Peer& peer : peers_) {
      const std::string& from = reads() ? peer.part : session_.seat().component;
      const std::string& to = reads() ? session_.seat().component : peer.part;
      Result result = session_.node_result(params);
      result.component = fmt::format("link {} to {}", without_kind(from), without_kind(to));
      result.rank = session_.world().rank();
      // The other tests have these, and there are many pairs.
      for (const char* key : {"mpi", "placement"}) result.context.erase(key);
      result.context.insert({{"from_part", from}, {"to_part", to}});
      if (peer.attempt.status == Status::kSkip) {
        result.context["peer_access"] = std::string(peer.memory.access == Access::kNoPath ? "none" : "unknown");
        if (peer.memory.access == Access::kNoPath) result.context["device_lacks"] = std::string("peer access");
      }
      all.push_back(concluded(peer.attempt, std::move(result), peer.rates));
    }
    return all;
  }

  const Session& session_;
  const mpi::Group& node_;
  const Trial& trial_;
  Attempt own_;
  std::optional<Rig> rig_;
  device::Buffer private_;
  device::SharedMemory shared_;
  std::vector<Peer> peers_;
};

}  // namespace

std::vector<Result> measure_peer_copies(const Session& session, const Trial& trial, Attempt attempt) {
  return Matrix(session, trial, std::move(attempt)).measure();
}

}  // namespace shakedown::bench::membw
