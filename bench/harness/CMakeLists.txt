shakedown_library(harness
  SOURCES attempt.cpp command_line.cpp options.cpp output.cpp run.cpp seat.cpp session.cpp table.cpp watchdog.cpp
  USES core node device mpi
  LINKS Boost::program_options)
