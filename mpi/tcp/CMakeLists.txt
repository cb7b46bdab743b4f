shakedown_library(tcp SOURCES address.cpp transfer.cpp USES core LINKS Threads::Threads)
