shakedown_test(core SOURCES text_test.cpp system_test.cpp records_test.cpp USES core LINKS rapidcheck)
