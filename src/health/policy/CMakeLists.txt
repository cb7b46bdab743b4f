shakedown_library(policy SOURCES incident_book.cpp incidents.cpp incidents_json.cpp policy.cpp take_checks.cpp take_event.cpp
  USES core analysis)
