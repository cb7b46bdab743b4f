shakedown_test(import SOURCES import_test.cpp USES import judge made_up_run)
