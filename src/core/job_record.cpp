#include "core/job_record.hpp"

#include "core/json.hpp"

namespace shakedown {

void to_json(Json& out, const MigSlice& slice) {
  out = {{"uuid", slice.uuid}, {"gpu_instance", slice.gpu_instance}, {"compute_instance", slice.compute_instance}};
}

void from_json(const Json& in, MigSlice& slice) {
  read_key(in, "uuid", slice.uuid);
  read_key(in, "gpu_instance", slice.gpu_instance);
  read_key(in, "compute_instance", slice.compute_instance);
}

void to_json(Json& out, const PartStates& states) {
  out = {{"name", states.name}, {"start", states.start}, {"end", states.end}};
}

void from_json(const Json& in, PartStates& states) {
  read_key(in, "name", states.name);
  read_key(in, "start", states.start);
  read_key(in, "end", states.end);
}

void to_json(Json& out, const GpuInfo& gpu) {
  out = {{"index", gpu.index},         {"uuid", gpu.uuid},     {"pci", gpu.pci},
         {"name", gpu.name},           {"serial", gpu.serial}, {"memory_bytes", gpu.memory_bytes},
         {"numa_node", gpu.numa_node}, {"nics", gpu.nics}};
  if (!gpu.vbios.empty()) out["vbios"] = gpu.vbios;
  if (!gpu.mig_slices.empty()) out["mig_slices"] = gpu.mig_slices;
}

void from_json(const Json& in, GpuInfo& gpu) {
  read_key(in, "index", gpu.index);
  read_key(in, "uuid", gpu.uuid);
  read_key(in, "pci", gpu.pci);
  read_key(in, "name", gpu.name);
  read_key(in, "serial", gpu.serial);
  read_key(in, "memory_bytes", gpu.memory_bytes);
  read_key(in, "numa_node", gpu.numa_node);
  read_key(in, "nics", gpu.nics);
  read_key(in, "vbios", gpu.vbios);
  read_key(in, "mig_slices", gpu.mig_slices);
}

void to_json(Json& out, const KernelEvent& event) {
  out = {{"kind", event.kind}, {"text", event.text}, {"injected", event.injected}};
  if (event.code) out["code"] = *event.code;
  if (!event.pci.empty()) out["pci"] = event.pci;
  if (event.pid) out["pid"] = *event.pid;
  if (event.gpu_instance) out["gpu_instance"] = *event.gpu_instance;
}

void from_json(const Json& in, KernelEvent& event) {
  in.at("kind").get_to(event.kind);
  read_key(in, "code", event.code);
  read_key(in, "pci", event.pci);
  read_key(in, "pid", event.pid);
  read_key(in, "text", event.text);
  read_key(in, "injected", event.injected);
  read_key(in, "gpu_instance", event.gpu_instance);
}

void to_json(Json& out, const JobRecord& record) {
  out = tagged("job", {{"job_id", record.job_id},
                       {"node", record.node},
                       {"source", record.source},
                       {"attempt", record.attempt},
                       {"phase", record.phase},
                       {"time_unix_s", record.time_unix_s},
                       {"boot_id", record.boot_id},
                       {"gpus", record.gpus},
                       {"gpus_unknown", record.gpus_unknown},
                       {"events", record.events},
                       {"events_omitted", record.events_omitted},
                       {"events_unknown", record.events_unknown},
                       {"topology", record.topology},
                       {"versions", record.versions},
                       {"simulated", record.simulated}});
  if (record.started_unix_s) out["started_unix_s"] = *record.started_unix_s;
  if (record.user_id) out["user_id"] = *record.user_id;
  if (!record.known_as.empty()) out["known_as"] = record.known_as;
  if (record.gpus_unmanaged) out["gpus_unmanaged"] = true;
  if (!record.gpu_states.empty()) out["gpu_states"] = record.gpu_states;
  if (!record.port_states.empty()) out["port_states"] = record.port_states;
  if (!record.steps_hit.empty()) out["steps_hit"] = record.steps_hit;
}

void from_json(const Json& in, JobRecord& record) {
  in.at("node").get_to(record.node);
  read_key(in, "job_id", record.job_id);
  read_key(in, "source", record.source);
  read_key(in, "attempt", record.attempt);
  read_key(in, "phase", record.phase);
  read_key(in, "time_unix_s", record.time_unix_s);
  read_key(in, "boot_id", record.boot_id);
  read_key(in, "gpus", record.gpus);
  read_key(in, "gpus_unknown", record.gpus_unknown);
  read_key(in, "events", record.events);
  read_key(in, "events_omitted", record.events_omitted);
  read_key(in, "events_unknown", record.events_unknown);
  read_key(in, "topology", record.topology);
  read_key(in, "versions", record.versions);
  read_key(in, "simulated", record.simulated);
  read_key(in, "started_unix_s", record.started_unix_s);
  read_key(in, "user_id", record.user_id);
  read_key(in, "known_as", record.known_as);
  read_key(in, "gpus_unmanaged", record.gpus_unmanaged);
  read_key(in, "gpu_states", record.gpu_states);
  read_key(in, "port_states", record.port_states);
  read_key(in, "steps_hit", record.steps_hit);
}

}  // namespace shakedown
