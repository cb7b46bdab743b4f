// What every Communicator must do, on any number of ranks; and the host-side groups.

#include <gmock/gmock.h>

#include <algorithm>

#include "device/inspect.hpp"
#include "mpi/mpi_communicator.hpp"
#include "tests/device/backend_under_test.hpp"
#include "tests/support/support.hpp"

namespace shakedown::mpi {
namespace {

using device::DataType;
using device::Pattern;
using device::Span;
using test::error_from;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::uint64_t kSeed = 11;

/// What `main` sets up, since MPI can start only once.
struct Job {
  World world;
  std::unique_ptr<device::Backend> backend = test::backend_under_test();
  bool has_device = backend->name() == "cpu" || device_index() < backend->device_count();
  /// The ranks that take part: a real node may have fewer GPUs than the test has ranks.
  Group group = world.split(has_device ? 0 : 1);

  [[nodiscard]] int device_index() const { return backend->name() == "cpu" ? 0 : world.local_rank(); }
};

std::optional<Job>& job() {
  static std::optional<Job> instance;
  return instance;
}

class GroupTest : public testing::Test {
 protected:
  const World& world = job()->world;
  const Group& group = job()->group;
  const int rank = group.rank();
  const int size = group.size();
};

TEST_F(GroupTest, KnowsWhichRanksShareANode) {
  const Strings& names = world.node_of_rank();
  EXPECT_EQ(names.at(static_cast<std::size_t>(world.rank())), this_node_name());
  EXPECT_EQ(world.local_size(), std::count(names.begin(), names.end(), this_node_name()));
  EXPECT_EQ(world.local_rank(), std::count(names.begin(), names.begin() + world.rank(), this_node_name()));
  EXPECT_EQ(std::count(world.nodes().begin(), world.nodes().end(), this_node_name()), 1);
  EXPECT_EQ(world.nodes().front(), names.front());
}

TEST_F(GroupTest, MovesTextOfAnyLength) {
  const auto text_of = [](int sender) {
    return std::string(static_cast<std::size_t>(sender) * 70'000, static_cast<char>(sender - 1));
  };
  Strings expected;
  expected.reserve(static_cast<std::size_t>(size));
  for (int sender = 0; sender < size; ++sender) expected.push_back(text_of(sender));
  EXPECT_TRUE(group.all_gather(text_of(rank)) == expected);
  EXPECT_TRUE(group.gather(text_of(rank), size - 1) == (rank == size - 1 ? expected : Strings{}));
  group.barrier();
  EXPECT_TRUE(group.broadcast(text_of(rank), size - 1) == expected.back());
  EXPECT_EQ(group.broadcast(text_of(rank)), "");
  group.quiet_barrier();
}

TEST_F(GroupTest, CombinesNumbers) {
  constexpr std::int64_t kBeyondDouble = (std::int64_t{1} << 55) + 1;
  EXPECT_EQ(group.all_reduce(kBeyondDouble, Reduction::kSum), size * kBeyondDouble);
  EXPECT_EQ(group.all_reduce(rank + 0.5, Reduction::kMax), size - 0.5);
  EXPECT_THAT(group.all_reduce(std::vector<std::int64_t>{rank, -rank}, Reduction::kMin), ElementsAre(0, 1 - size));
  EXPECT_EQ(group.all_gather(rank + 0.5).back(), size - 0.5);
  EXPECT_EQ(group.split(rank % 2).rank(), rank / 2);
}

class CommunicatorTest : public GroupTest {
 protected:
  Span filled(DataType type, std::int64_t count, const Pattern& pattern) {
    const Span span = zeros(type, count);
    device->launch(device::FillPattern{span, pattern}, *stream);
    return span;
  }

  Span zeros(DataType type, std::int64_t count) {
    const Span span = buffers.emplace_back(device->allocate(type, count)).span();
    device->launch(device::FillConstant{span, 0}, *stream);
    return span;
  }

  std::int64_t wrong_in(Span span, const Pattern& expected) {
    communicator->wait(*stream);
    return count_mismatches(*device, span, expected, *stream);
  }

  void expect_sums(DataType type, std::int64_t chunk, bool in_place) {
    const Pattern summand = Pattern::summand(kSeed, rank, size);
    Span send = filled(type, chunk, summand);
    Span receive = in_place ? send : zeros(type, chunk);
    communicator->all_reduce(send, receive, Reduction::kSum, *stream);
    EXPECT_EQ(wrong_in(receive, Pattern::sum(kSeed, size)), 0) << "all_reduce";

    send = filled(type, chunk, summand);
    receive = in_place ? send : filled(type, chunk, summand);
    communicator->reduce(send, receive, Reduction::kSum, size - 1, *stream);
    EXPECT_EQ(wrong_in(receive, rank == size - 1 ? Pattern::sum(kSeed, size) : summand), 0) << "reduce";

    send = filled(type, chunk * size, summand);
    receive = in_place ? send.slice(rank * chunk, chunk) : zeros(type, chunk);
    communicator->reduce_scatter(send, receive, Reduction::kSum, *stream);
    EXPECT_EQ(wrong_in(receive, Pattern::sum(kSeed, size, rank * chunk)), 0) << "reduce_scatter";
  }

  void expect_moves(DataType type, std::int64_t chunk, bool in_place) {
    const Pattern ours = Pattern::of_rank(kSeed, rank);
    Span receive = zeros(type, chunk * size);
    Span send = in_place ? receive.slice(rank * chunk, chunk) : zeros(type, chunk);
    device->launch(device::FillPattern{send, ours}, *stream);
    communicator->all_gather(send, receive, *stream);
    EXPECT_EQ(wrong_in(receive, Pattern::gathered(kSeed, chunk)), 0) << "all_gather";

    send = filled(type, chunk, ours);
    receive = in_place ? send : zeros(type, chunk);
    communicator->broadcast(send, receive, size / 2, *stream);
    EXPECT_EQ(wrong_in(receive, Pattern::of_rank(kSeed, size / 2)), 0) << "broadcast";

    if (in_place && !communicator->has_in_place_all_to_all()) return;
    send = filled(type, chunk * size, ours);
    receive = in_place ? send : zeros(type, chunk * size);
    communicator->all_to_all(send, receive, *stream);
    EXPECT_EQ(wrong_in(receive, Pattern::gathered(kSeed, chunk, rank * chunk)), 0) << "all_to_all";
  }

  void expect_collectives(DataType type, std::int64_t chunk) {
    for (const bool in_place : {false, true}) {
      SCOPED_TRACE(testing::Message() << chunk << " " << name_of(type) << (in_place ? " in place" : ""));
      expect_sums(type, chunk, in_place);
      expect_moves(type, chunk, in_place);
    }
  }

  /// Each rank sends two messages of its own sizes to the next, all at once.
  void expect_ring(std::int64_t count) {
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    const std::vector<Transfer> sends{{filled(DataType::kFp32, count + rank, Pattern::of_rank(1, rank)), next},
                                      {filled(DataType::kUint8, rank, Pattern::of_rank(2, rank)), next}};
    const std::vector<Transfer> receives{{zeros(DataType::kFp32, count + previous), previous},
                                         {zeros(DataType::kUint8, previous), previous}};
    communicator->exchange(sends, receives, *stream);
    EXPECT_EQ(wrong_in(receives[0].data, Pattern::of_rank(1, previous)), 0);
    EXPECT_EQ(wrong_in(receives[1].data, Pattern::of_rank(2, previous)), 0);
  }

  std::unique_ptr<device::Device> device = job()->backend->open(job()->device_index());
  std::unique_ptr<device::Stream> stream = device->make_stream();
  std::vector<device::Buffer> buffers;
  std::unique_ptr<Communicator> communicator = connect(group, *device);
};

TEST_F(CommunicatorTest, DescribesItself) {
  EXPECT_EQ(communicator->rank(), rank);
  EXPECT_EQ(communicator->size(), size);
  EXPECT_THAT(communicator->info().library, testing::ContainsRegex("[0-9]+\\.[0-9]+"));
  EXPECT_EQ(communicator->info().library.starts_with("NCCL"), device->info().backend == "cuda");
  EXPECT_NE(communicator->info().transport, "");
}

TEST_F(CommunicatorTest, RunsEveryCollectiveInEveryType) {
  for (const char* name : {"fp64", "fp32", "fp16", "bf16", "int64", "int32", "uint8"}) {
    expect_collectives(device::parse_data_type(name), 37);
  }
}

TEST_F(CommunicatorTest, RunsEveryCollectiveAtEverySize) {
  for (const int chunk : {0, 1, 100'003}) expect_collectives(DataType::kBf16, chunk);
}

TEST_F(CommunicatorTest, RunsEveryReduction) {
  for (const DataType type : {DataType::kFp32, DataType::kFp16, DataType::kBf16}) {
    const Span send = zeros(type, 2);
    const auto reduced = [&](Reduction reduction) {
      const Span receive = zeros(type, 2);
      communicator->all_reduce(send, receive, reduction, *stream);
      communicator->wait(*stream);
      return download(*device, receive, *stream);
    };
    upload(*device, {2, rank == 0 ? -3.0 : 1.0}, send, *stream);
    EXPECT_THAT(reduced(Reduction::kProduct), ElementsAre(1 << size, -3));
    EXPECT_THAT(reduced(Reduction::kMin), ElementsAre(2, -3));
    EXPECT_THAT(reduced(Reduction::kMax), ElementsAre(2, size > 1 ? 1 : -3));
  }
}

TEST_F(CommunicatorTest, ExchangesWithoutDeadlock) { expect_ring(100'000); }

TEST_F(CommunicatorTest, RestatesCountsThatMpiCannotHold) {
  if (device->info().backend != "cpu") GTEST_SKIP() << "NCCL counts in size_t";
  communicator = connect_over_mpi(group, 12);
  for (const int chunk : {11, 24, 101}) {
    expect_collectives(DataType::kFp32, chunk);
    expect_ring(chunk);
  }
}

TEST_F(CommunicatorTest, SplitsByColourAndKey) {
  const auto half = communicator->split(rank % 2, -rank);
  const int members = (size + 1 - rank % 2) / 2;
  ASSERT_EQ(half->size(), members);
  EXPECT_EQ(half->rank(), members - 1 - rank / 2);
  const Span data = filled(DataType::kInt32, 50, Pattern::of_rank(kSeed, rank));
  half->broadcast(data, data, members - 1, *stream);
  half->wait(*stream);
  EXPECT_EQ(wrong_in(data, Pattern::of_rank(kSeed, rank % 2)), 0);
}

TEST_F(CommunicatorTest, KeepsItsPlaceInAStreamOfItsOwn) {
  const auto other = device->make_stream(device::Priority::kHigh);
  const auto event = device->make_event();
  const Span result = zeros(DataType::kFp32, 100);
  const Span data = filled(DataType::kFp32, 100, Pattern::summand(kSeed, rank, size));
  stream->record(*event);
  other->wait(*event);
  communicator->all_reduce(data, data, Reduction::kSum, *other);
  other->record(*event);
  stream->wait(*event);
  device->copy(data, result, *stream);
  EXPECT_EQ(wrong_in(result, Pattern::sum(kSeed, size)), 0);
}

TEST_F(CommunicatorTest, RefusesSpansThatDoNotFit) {
  const Span data = zeros(DataType::kFp32, 100);
  const Span first = data.slice(0, 10);
  EXPECT_THAT(error_from([&] { communicator->all_reduce(first, data.slice(50, 9), Reduction::kSum, *stream); }),
              HasSubstr("must be alike"));
  EXPECT_THAT(error_from([&] { communicator->all_reduce(first, data.slice(1, 10), Reduction::kSum, *stream); }),
              HasSubstr("not in place"));
  EXPECT_THAT(error_from([&] { communicator->all_gather(first, data.slice(10, 11), *stream); }),
              HasSubstr("for each rank"));
  EXPECT_THAT(error_from([&] { communicator->broadcast(first, first, size, *stream); }), HasSubstr("there is no rank"));
  if (!communicator->has_in_place_all_to_all()) {
    const Span chunks = data.slice(0, size);
    EXPECT_THAT(error_from([&] { communicator->all_to_all(chunks, chunks, *stream); }),
                HasSubstr("cannot do it in place"));
  }
}

TEST_F(CommunicatorTest, RefusesCallsAfterAnAbort) {
  const Span data = zeros(DataType::kFp32, 4);
  communicator->abort();
  EXPECT_THAT(error_from([&] { communicator->all_reduce(data, data, Reduction::kSum, *stream); }),
              HasSubstr("aborted"));
}

/// Mistakes that would hang a real NCCL.
class SimulatedNcclTest : public CommunicatorTest {
 protected:
  void SetUp() override {
    if (!device->info().simulated) GTEST_SKIP() << "only for the stand-in";
  }
};

TEST_F(SimulatedNcclTest, AMismatchedCollectiveIsNoticedWhileWaiting) {
  const Span data = zeros(DataType::kFp32, rank == 1 ? 5 : 4);
  communicator->all_reduce(data, data, Reduction::kSum, *stream);
  EXPECT_THAT(error_from([&] { communicator->wait(*stream); }),
              AllOf(HasSubstr(device->info().label()), HasSubstr("different collective calls")));
}

TEST_F(SimulatedNcclTest, AnAbortFreesAStreamThatWaitsForAnAbsentPeer) {
  const Span data = filled(DataType::kFp32, 4, Pattern::of_rank(kSeed, rank));
  if (rank == 0) communicator->all_reduce(data, data, Reduction::kSum, *stream);
  communicator->abort();
  EXPECT_EQ(count_mismatches(*device, data, Pattern::of_rank(kSeed, rank), *stream), 0);
}

TEST_F(SimulatedNcclTest, TwoRanksCannotShareAGpu) {
  const auto first = job()->backend->open(0);
  EXPECT_THAT(error_from([&] { connect(group, *first); }), HasSubstr("duplicate GPU"));
}

}  // namespace
}  // namespace shakedown::mpi

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  auto& job = shakedown::mpi::job();
  job.emplace();
  const int status = job->has_device ? RUN_ALL_TESTS() : 0;
  job->world.quiet_barrier();
  job.reset();
  return status;
}
