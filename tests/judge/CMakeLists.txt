shakedown_test(judge SOURCES judge_test.cpp USES judge made_up_run)
