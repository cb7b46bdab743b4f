shakedown_test(telemetry SOURCES telemetry_test.cpp USES telemetry)
