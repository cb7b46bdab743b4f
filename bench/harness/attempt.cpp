#include "bench/harness/attempt.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/time.hpp"

namespace shakedown::bench {

void Attempt::step(const std::function<void()>& work) {
  if (!is_valid()) return;
  try {
    work();
  } catch (const WrongAnswer& wrong) {
    *this = {Status::kFail, wrong.what()};
  } catch (const Unsupported& lack) {
    *this = {Status::kSkip, lack.what()};
  } catch (const RunError& error) {
    *this = {Status::kError, error.what()};
  } catch (const std::bad_alloc&) {
    *this = {Status::kError, "the host is out of memory"};
  }
}

Result Attempt::conclude(Result result, std::optional<double> value, std::optional<Spread> spread) const {
  result.time_unix_s = unix_time_s();
  result.status = status;
  result.reason = reason;
  if (!is_valid()) return result;
  if (value && std::isfinite(*value)) {
    result.value = value;
    result.spread = spread;
  } else {
    result.status = Status::kError;
    result.reason = "the clock measured no time";
  }
  return result;
}

}  // namespace shakedown::bench
