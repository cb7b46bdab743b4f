shakedown_test(report SOURCES network_test.cpp report_test.cpp USES report made_up_run)
