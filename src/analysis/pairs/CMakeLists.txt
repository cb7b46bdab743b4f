shakedown_library(localisation SOURCES localise.cpp outliers.cpp retests.cpp scan_evidence.cpp schedule.cpp fabric.cpp
                  USES core)
