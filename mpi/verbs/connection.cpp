#include "mpi/verbs/connection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>
#include <sstream>

#include "core/statistics.hpp"
#include "core/time.hpp"
#include "core/units.hpp"

namespace shakedown::mpi::verbs {
namespace {

// perftest's: 67 ms for an acknowledgement, seven retries, and 0.64 ms after "receiver not ready".
constexpr std::uint8_t kAckTimeout = 14;
constexpr std::uint8_t kRetries = 7;
constexpr std::uint8_t kNotReadyTimer = 12;
constexpr std::uint8_t kHopLimit = 255;
constexpr std::uint32_t kPacketNumberMask = 0xffffff;

constexpr std::size_t kSmallMessageBytes = 8;
constexpr std::size_t kMostRoundTrips = 1000;
constexpr double kShareForRoundTrips = 0.1;
/// A healthy NIC completes something far sooner. After it, polling naps and leaves the core to others.
constexpr double kSpinS = 2e-3;
constexpr double kNapS = 200e-6;
constexpr double kLongestFlushS = 1;

using Completions = std::array<ibv_wc, 32>;

// Depending on the call and the provider, the error is the result or in errno.
void check(int result, const char* call) {
  if (result != 0) throw RunError(fmt::format("{}: {}", call, errno_text(result > 0 ? result : errno)));
}

}  // namespace

Connection::Connection(ibv_mr& memory, const Region& region, const Route& route, const Load& load,
                       const std::atomic<bool>& stopping)
    : memory_(memory), region_(region), route_(route), load_(load), stopping_(stopping) {
  const auto port_number = static_cast<std::uint8_t>(route.port);
  ibv_device_attr device{};
  ibv_port_attr port{};
  check(ibv_query_device(memory.context, &device), "ibv_query_device");
  check(ibv_query_port(memory.context, port_number, &port), "ibv_query_port");
  // A RoCE port that has gone down has lost its GIDs. That shows when it connects, as a path that carries nothing.
  static_cast<void>(ibv_query_gid(memory.context, port_number, route.gid_index, &own_.gid));
  needs_global_route_ = port.link_layer == IBV_LINK_LAYER_ETHERNET || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
  own_.lid = port.lid;
  own_.mtu = port.active_mtu;
  own_.reads_in_flight = std::min({device.max_qp_rd_atom, device.max_qp_init_rd_atom, 255});
  own_.address = reinterpret_cast<std::uintptr_t>(region.data);
  own_.key = memory.rkey;
  // So that late packets of an earlier probe do not pass for this one's.
  own_.first_packet = std::random_device()() & kPacketNumberMask;

  completion_queue_ = own(ibv_create_cq(memory.context, load.queue_pairs * load.depth, nullptr, nullptr, 0),
                          ibv_destroy_cq, "ibv_create_cq");
  for (int count = 0; count < load.queue_pairs; ++count) {
    ibv_qp_init_attr wanted{.send_cq = completion_queue_.get(),
                            .recv_cq = completion_queue_.get(),
                            .cap = {.max_send_wr = static_cast<std::uint32_t>(load.depth),
                                    .max_recv_wr = 1,
                                    .max_send_sge = 1,
                                    .max_recv_sge = 1},
                            .qp_type = IBV_QPT_RC};
    queue_pairs_.push_back(own(ibv_create_qp(memory.pd, &wanted), ibv_destroy_qp, "ibv_create_qp"));
    ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                        .pkey_index = static_cast<std::uint16_t>(route.pkey_index),
                        .port_num = port_number};
    check(ibv_modify_qp(queue_pairs_.back().get(), &initial,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
          "ibv_modify_qp to INIT");
  }
}

Connection::~Connection() {
  for (const Owned<ibv_qp>& queue_pair : queue_pairs_) {
    ibv_qp_attr flushing{.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(queue_pair.get(), &flushing, IBV_QP_STATE);
  }
  Completions flushed;
  for (const double until_s = monotonic_time_s() + kLongestFlushS; in_flight_ > 0 && monotonic_time_s() < until_s;) {
    const int count = ibv_poll_cq(completion_queue_.get(), flushed.size(), flushed.data());
    if (count < 0) break;
    if (count == 0) sleep_for_s(kNapS);
    in_flight_ -= std::min(in_flight_, static_cast<std::size_t>(count));
  }
}

std::string Connection::offer() const {
  std::string line = fmt::format("{} {} {} {} {} {} {} {}", own_.lid, std::uint64_t{own_.gid.global.subnet_prefix},
                                 std::uint64_t{own_.gid.global.interface_id}, own_.mtu, own_.reads_in_flight,
                                 own_.address, own_.key, own_.first_packet);
  for (const Owned<ibv_qp>& queue_pair : queue_pairs_) line += fmt::format(" {}", queue_pair->qp_num);
  return line;
}

Connection::Peer Connection::parse_offer(const std::string& offer) {
  Peer peer;
  std::istringstream words(offer);
  words >> peer.lid >> peer.gid.global.subnet_prefix >> peer.gid.global.interface_id >> peer.mtu >>
      peer.reads_in_flight >> peer.address >> peer.key >> peer.first_packet;
  for (std::uint32_t number = 0; words >> number;) peer.queue_pairs.push_back(number);
  return peer;
}

void Connection::connect(const std::string& other_offer) {
  other_ = parse_offer(other_offer);
  for (std::size_t index = 0; index < queue_pairs_.size(); ++index)
    bring_up(*queue_pairs_[index], other_.queue_pairs.at(index));
}

void Connection::bring_up(ibv_qp& queue_pair, std::uint32_t other_number) {
  const auto reads_in_flight = static_cast<std::uint8_t>(std::min(own_.reads_in_flight, other_.reads_in_flight));
  ibv_qp_attr receiving{.qp_state = IBV_QPS_RTR,
                        .path_mtu = static_cast<ibv_mtu>(std::min(own_.mtu, other_.mtu)),
                        .rq_psn = other_.first_packet,
                        .dest_qp_num = other_number,
                        .ah_attr = {.dlid = other_.lid,
                                    .sl = static_cast<std::uint8_t>(route_.service_level),
                                    .port_num = static_cast<std::uint8_t>(route_.port)},
                        .max_dest_rd_atomic = reads_in_flight,
                        .min_rnr_timer = kNotReadyTimer};
  if (needs_global_route_ || own_.gid.global.subnet_prefix != other_.gid.global.subnet_prefix) {
    receiving.ah_attr.is_global = 1;
    receiving.ah_attr.grh = {.dgid = other_.gid,
                             .sgid_index = static_cast<std::uint8_t>(route_.gid_index),
                             .hop_limit = kHopLimit,
                             .traffic_class = static_cast<std::uint8_t>(route_.traffic_class)};
  }
  // On RoCE this is where the kernel looks for a route and a neighbour.
  check(ibv_modify_qp(&queue_pair, &receiving,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        "cannot reach the other port");
  ibv_qp_attr sending{.qp_state = IBV_QPS_RTS,
                      .sq_psn = own_.first_packet,
                      .max_rd_atomic = reads_in_flight,
                      .timeout = kAckTimeout,
                      .retry_cnt = kRetries,
                      .rnr_retry = kRetries};
  check(ibv_modify_qp(&queue_pair, &sending,
                      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                          IBV_QP_MAX_QP_RD_ATOMIC),
        "ibv_modify_qp to RTS");
}

void Connection::post(std::size_t queue_pair, std::size_t offset, std::size_t bytes) {
  ibv_sge piece{.addr = own_.address + offset, .length = static_cast<std::uint32_t>(bytes), .lkey = memory_.lkey};
  ibv_send_wr request{.wr_id = queue_pair,
                      .sg_list = &piece,
                      .num_sge = 1,
                      .opcode = load_.operation == Operation::kWrite ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                      .send_flags = IBV_SEND_SIGNALED};
  request.wr.rdma.remote_addr = other_.address + offset;
  request.wr.rdma.rkey = other_.key;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(queue_pairs_[queue_pair].get(), &request, &refused), "ibv_post_send");
  ++in_flight_;
}

const std::vector<std::size_t>& Connection::completions(double until_s) {
  completed_.clear();
  Completions polled;
  const double start_s = monotonic_time_s();
  for (double now_s = start_s;; now_s = monotonic_time_s()) {
    if (stopping_) throw RunError("stopped");
    const int count = ibv_poll_cq(completion_queue_.get(), polled.size(), polled.data());
    if (count < 0) throw RunError("ibv_poll_cq failed");
    in_flight_ -= static_cast<std::size_t>(count);
    for (const ibv_wc& one : std::span(polled.data(), static_cast<std::size_t>(count))) {
      if (one.status != IBV_WC_SUCCESS) throw RunError(ibv_wc_status_str(one.status));
      completed_.push_back(one.wr_id);
    }
    if (count > 0 || now_s > until_s) return completed_;
    if (now_s - start_s > kSpinS) sleep_for_s(kNapS);
  }
}

// Some providers retry for ever, so only our own clock ends a transfer into a black hole.
void Connection::throw_stalled() const {
  throw RunError("no message was acknowledged within " + format_duration(load_.timeout_s));
}

double Connection::round_trip_s() {
  std::vector<double> samples_s;
  const double end_s = monotonic_time_s() + kShareForRoundTrips * load_.duration_s;
  // Three, so that the median is not the first, which finds every cache cold.
  while (samples_s.size() < 3 || (samples_s.size() < kMostRoundTrips && monotonic_time_s() < end_s)) {
    const double start_s = monotonic_time_s();
    post(0, region_.bytes - kScratchBytes, kSmallMessageBytes);
    if (completions(start_s + load_.timeout_s).empty()) throw_stalled();
    samples_s.push_back(monotonic_time_s() - start_s);
    if (start_s > end_s + load_.timeout_s / 2) break;
  }
  return median(samples_s);
}

double Connection::bytes_per_s() {
  const double start_s = monotonic_time_s();
  const double end_s = start_s + load_.duration_s;
  for (int message = 0; message < load_.depth; ++message) {
    for (std::size_t queue_pair = 0; queue_pair < queue_pairs_.size(); ++queue_pair)
      post(queue_pair, 0, load_.message_bytes);
  }
  std::size_t messages = 0;
  double now_s = start_s;
  // What is in flight at the end is waited for and counted, unless the link is too slow even for that.
  while (in_flight_ > 0 && now_s <= end_s + load_.timeout_s) {
    const std::vector<std::size_t>& completed = completions(end_s + load_.timeout_s);
    now_s = monotonic_time_s();
    messages += completed.size();
    if (now_s >= end_s) continue;
    for (const std::size_t queue_pair : completed) post(queue_pair, 0, load_.message_bytes);
  }
  if (messages == 0) throw_stalled();
  return static_cast<double>(messages * load_.message_bytes) / (now_s - start_s);
}

}  // namespace shakedown::mpi::verbs
