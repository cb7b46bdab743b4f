shakedown_test(localisation SOURCES localise_test.cpp USES localisation)
