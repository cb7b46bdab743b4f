shakedown_test(report SOURCES report_test.cpp USES report made_up_run)
