#include "node/observer.hpp"

#include "core/process.hpp"
#include "core/time.hpp"
#include "node/identity.hpp"
#include "node/job_events.hpp"
#include "node/kernel_log.hpp"
#include "node/survey.hpp"

namespace shakedown::node {
namespace {

// A log that fills faster than it is read must not hold up the caller.
constexpr int kMaxBatches = 256;

}  // namespace

struct Observer::State {
  void start(const SiteConfig& config) {
    nvml_library = config.nvml_library;
    system_root = config.system_root;
    try {
      log.emplace(config.kernel_log, KernelLog::end_of(config.kernel_log));
    } catch (const std::exception& error) {
      note_missed_events(record, error.what());
    }
  }

  // The GPUs are listed once: one that is lost later is still the job's, and so are its events.
  void describe() {
    const Survey survey = survey_node(read_gpu_inventory(nvml_library, kNvmlDeadlineS, system_root));
    describe_hardware(record, survey, survey.gpus.devices);
    if (std::string path = environment_value("SLURM_TOPOLOGY_ADDR"); !path.empty()) {
      record.topology["switch_path"] = std::move(path);
    }
    described = true;
  }

  void read_events() {
    try {
      for (int batches = 0; log; ++batches) {
        const LogBatch batch = log->read();
        note_missed_events(record, batch.gap);
        for (const LoggedEvent& logged : batch.events) credit_event(record, logged.event);
        if (!batch.more) return;
        if (batches == kMaxBatches) {
          note_missed_events(record, "the kernel log grew faster than it could be read");
          return;
        }
      }
    } catch (const std::exception& error) {
      note_missed_events(record, error.what());
    }
  }

  JobRecord record{.job_id = environment_value("SLURM_JOB_ID"),
                   .node = this_node_name(),
                   .source = "harness",
                   .attempt = static_cast<int>(parse_integer(environment_value("SLURM_RESTART_COUNT")).value_or(0)),
                   .boot_id = boot_id()};
  std::string nvml_library = SiteConfig().nvml_library;
  Path system_root = "/";
  std::optional<KernelLog> log;
  bool described = false;
};

Observer::Observer() : state_(std::make_unique<State>()) {
  try {
    state_->start(site_config());
  } catch (const std::exception& error) {
    note_missed_events(state_->record, error.what());
  }
  if (std::string chosen = environment_value("SHAKEDOWN_NVML_LIBRARY"); !chosen.empty()) {
    state_->nvml_library = std::move(chosen);
  }
}

Observer::Observer(const SiteConfig& config) : state_(std::make_unique<State>()) { state_->start(config); }

Observer::Observer(Observer&&) noexcept = default;
Observer& Observer::operator=(Observer&&) noexcept = default;
Observer::~Observer() = default;

JobRecord Observer::snapshot(std::string phase) {
  if (!state_->described) state_->describe();
  state_->read_events();
  state_->record.phase = std::move(phase);
  state_->record.time_unix_s = unix_time_s();
  return state_->record;
}

}  // namespace shakedown::node
