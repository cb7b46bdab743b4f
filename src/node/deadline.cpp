#include "node/deadline.hpp"

#include <chrono>
#include <future>
#include <thread>

namespace shakedown::node {

bool finishes_within(double deadline_s, std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> outcome = task.get_future();
  std::thread thread(std::move(task));
  if (outcome.wait_for(std::chrono::duration<double>(deadline_s)) != std::future_status::ready) {
    thread.detach();
    return false;
  }
  thread.join();
  outcome.get();
  return true;
}

}  // namespace shakedown::node
