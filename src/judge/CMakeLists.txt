shakedown_library(judge
  SOURCES completeness.cpp events.cpp expected.cpp judge.cpp speed.cpp standing.cpp tasks.cpp thresholds.cpp wrong_answers.cpp
  USES core run)
