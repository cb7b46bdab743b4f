#include "node/binding.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "core/error.hpp"
#include "node/topology.hpp"

namespace shakedown::node {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::string sets(unsigned cpus, unsigned nodes) {
  return fmt::format(R"(cpuset="{0:#x}" complete_cpuset="{0:#x}" nodeset="{1:#x}" complete_nodeset="{1:#x}")", cpus,
                     nodes);
}

std::string pci_device(unsigned bus, const char* pci_class, const std::string& inside = "") {
  return fmt::format(
      R"(<object type="PCIDev" pci_busid="0000:{:02x}:00.0" pci_type="{} [10de:2330] [10de:0000] a1">{}</object>)", bus,
      pci_class, inside);
}

std::string gpu(unsigned bus) { return pci_device(bus, "0302"); }

std::string nic(unsigned bus, const char* name) {
  return pci_device(bus, "0207", fmt::format(R"(<object type="OSDev" name="{}" osdev_type="3"/>)", name));
}

std::string bridge(unsigned bus, const std::string& inside) {
  return fmt::format(
      R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{:02x}-{:02x}]">{}</object>)", bus,
      bus + 15, inside);
}

// Four cores, whose second threads are numbered from 8.
std::string socket(unsigned index, const std::string& devices) {
  const unsigned node = 1U << index;
  const unsigned cpus = 0x0f0fU << (4 * index);
  std::string xml = fmt::format(R"(<object type="Package" os_index="{0}" {1}>)"
                                R"(<object type="NUMANode" os_index="{0}" {1} local_memory="1073741824"/>)",
                                index, sets(cpus, node));
  for (unsigned core = 4 * index; core < 4 * index + 4; ++core) {
    xml += fmt::format(R"(<object type="Core" os_index="{}" {}>)", core, sets(0x101U << core, node));
    for (const unsigned cpu : {core, core + 8}) {
      xml += fmt::format(R"(<object type="PU" os_index="{}" {}/>)", cpu, sets(1U << cpu, node));
    }
    xml += "</object>";
  }
  return xml + devices + "</object>";
}

// On socket 0 each GPU has a NIC to itself. On socket 1 two GPUs share two.
Topology gpu_server() {
  return Topology::from_xml(fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
      R"(<topology version="2.0"><object type="Machine" os_index="0" {} allowed_cpuset="0xffff" allowed_nodeset="0x3">)"
      "{}{}</object></topology>\n",
      sets(0xffff, 3),
      socket(0, bridge(0x10, gpu(0x11) + nic(0x12, "mlx5_0")) + bridge(0x20, gpu(0x21) + nic(0x22, "mlx5_1"))),
      socket(1, bridge(0x90, gpu(0x91) + gpu(0x92) + nic(0x93, "mlx5_2") + nic(0x94, "mlx5_3")))));
}

std::vector<HostRank> gpu_ranks(const std::string& allowed) {
  return {{"0000:11:00", allowed}, {"0000:21:00", allowed}, {"0000:91:00", allowed}, {"0000:92:00", allowed}};
}

Strings plan_all(const Topology& topology, const std::vector<HostRank>& ranks,
                 std::string Binding::*part = &Binding::cpus) {
  Strings parts;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) parts.push_back(plan_binding(topology, ranks, rank).*part);
  return parts;
}

TEST(Topology, PlacesGpusAndNics) {
  const Topology server = gpu_server();
  EXPECT_EQ(format_cpu_list(server.cpus_near("0000:91:00")), "4-7,12-15");
  EXPECT_EQ(server.numa_node_of(server.cpus_near("0000:91:00")), 1);
  EXPECT_EQ(server.numa_node_of({0, 4}), std::nullopt);
  EXPECT_THAT(server.nics_near("0000:21:00"), ElementsAre("mlx5_1"));
  EXPECT_THAT(server.nics_near("0000:55:00"), ElementsAre());
  EXPECT_EQ(to_text(server.summary()),
            "cores=8 cpus=16 memory_bytes=2147483648 numa_nodes=2 rdma_devices=mlx5_0,mlx5_1,mlx5_2,mlx5_3 sockets=2");
}

TEST(Topology, RefusesBadInput) {
  EXPECT_THROW(Topology::from_description("nonsense"), RunError);
  EXPECT_THROW(parse_cpu_list("4-"), InputError);
}

TEST(Binding, GivesWholeCoresNearEachGpu) {
  EXPECT_THAT(plan_all(gpu_server(), gpu_ranks("")), ElementsAre("0-1,8-9", "2-3,10-11", "4-5,12-13", "6-7,14-15"));
  EXPECT_THAT(plan_all(gpu_server(), gpu_ranks(""), &Binding::nic),
              ElementsAre("mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"));
  EXPECT_EQ(plan_binding(gpu_server(), gpu_ranks(""), 2).description,
            "cpus 4-5,12-13, numa 1, near gpu 0000:91:00, nic mlx5_2");
}

TEST(Binding, StaysInsideWhatTheLauncherAllowed) {
  EXPECT_THAT(plan_all(gpu_server(), gpu_ranks("0-3")), ElementsAre("0", "1", "2", "3"));
  EXPECT_THAT(plan_binding(gpu_server(), gpu_ranks("0-3"), 3).description, HasSubstr("not near gpu 0000:92:00"));
}

TEST(Binding, DoesNotDivideWhatTheLauncherAlreadyDivided) {
  EXPECT_THAT(plan_all(Topology::from_description("core:8 pu:1"), {{"", "0-3"}, {"", "4-7"}}),
              ElementsAre("0-3", "4-7"));
}

TEST(Binding, GivesPeersEquallyManyCores) {
  EXPECT_THAT(plan_all(Topology::from_description("core:7 pu:1"), std::vector<HostRank>(3)),
              ElementsAre("0-1", "2-3", "4-5"));
}

TEST(Binding, KeepsOverlappingRanksApart) {
  EXPECT_THAT(plan_all(Topology::from_description("core:4 pu:1"), {{"", "0-3"}, {"", "0"}}), ElementsAre("1-3", "0"));
}

TEST(Binding, LeavesTooManyRanksToTheKernel) {
  const Topology small = Topology::from_description("core:2 pu:1");
  EXPECT_THAT(plan_all(small, std::vector<HostRank>(3)), Each("0-1"));
  EXPECT_TRUE(plan_binding(small, std::vector<HostRank>(3), 0).shared);
  EXPECT_FALSE(plan_binding(small, std::vector<HostRank>(2), 0).shared);
}

TEST(Binding, MovesThreadsThatAlreadyRun) {
  const std::string before = allowed_cpus();
  const std::string last_cpu = std::to_string(*parse_cpu_list(before).rbegin());
  std::promise<void> bound;
  auto other_thread = std::async(std::launch::async, [&] {
    bound.get_future().wait();
    return allowed_cpus();
  });
  const Binding binding = bind_rank({{"", last_cpu}}, 0);
  bound.set_value();
  EXPECT_EQ(binding.cpus, last_cpu) << binding.description;
  EXPECT_EQ(other_thread.get(), last_cpu);
  Topology::of_this_machine().bind_process(parse_cpu_list(before));
}

TEST(Binding, SaysWhyItCouldNotBind) {
  const Binding binding = bind_rank({{"", "60000"}}, 0);
  EXPECT_EQ(binding.cpus, "");
  EXPECT_EQ(binding.description, "not bound: hwloc knows none of cpus 60000");
}

}  // namespace
}  // namespace shakedown::node
