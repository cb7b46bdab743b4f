shakedown_library(checks
  SOURCES background.cpp bmc.cpp catalogue.cpp encoding.cpp expected.cpp gather.cpp gpu_condition.cpp gpu_links.cpp
          gpu_presence.cpp history.cpp host.cpp inventory.cpp inventory_of.cpp network.cpp pass.cpp probe.cpp
          settings.cpp sources.cpp storage.cpp store.cpp
  USES core node hook)
