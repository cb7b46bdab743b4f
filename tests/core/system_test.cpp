// Files and child processes.
#include <gmock/gmock.h>

#include "core/files.hpp"
#include "core/process.hpp"
#include "tests/support/support.hpp"

namespace shakedown {
namespace {

using testing::HasSubstr;

TEST(Files, ATornLineDoesNotSwallowTheNext) {
  const test::TempDir dir;
  const Path file = dir.write("lines", "whole\ntor");
  LineWriter(file).append("next");
  EXPECT_EQ(read_file(file), "whole\ntor\nnext\n");
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  const test::TempDir dir;
  EXPECT_THAT(test::error_from([&] { write_file_atomically(dir / "no/file", ""); }),
              HasSubstr("no/file: No such file"));
  EXPECT_THAT(test::error_from([&] { read_file(dir.write("big", "12345"), 4); }), HasSubstr("limit of 4 bytes"));
}

TEST(Process, CapturesBothStreamsAndTheExitCode) {
  const Outcome outcome = run_command(
      {.argv = {"/bin/sh", "-c", "echo $WORD; echo bad >&2; exit 4"}, .environment = Environment{{"WORD", "good"}}});
  EXPECT_EQ(outcome.exit_code, 4);
  EXPECT_EQ(outcome.out, "good\n");
  EXPECT_EQ(outcome.failure(), "bad");
}

TEST(Process, AChildThatIgnoresSigtermStillEnds) {
  const Outcome outcome =
      run_command({.argv = {"sh", "-c", "trap '' TERM; sleep 1000"}, .deadline_s = 0.2, .grace_s = 0.2});
  EXPECT_TRUE(outcome.timed_out);
  EXPECT_FALSE(outcome.ok());
}

TEST(Process, CanBeStopped) {
  const Outcome outcome =
      run_command({.argv = {"sleep", "1000"}, .deadline_s = 1000, .should_stop = [] { return true; }});
  EXPECT_TRUE(outcome.stopped);
  EXPECT_FALSE(outcome.timed_out);
}

TEST(Process, AMissingProgramIsNamed) {
  EXPECT_THAT(run_command({.argv = {"no-such-program"}}).failure(), HasSubstr("cannot run no-such-program"));
}

}  // namespace
}  // namespace shakedown
