add_subdirectory(policy)
add_subdirectory(checks)
add_subdirectory(guard)
add_subdirectory(telemetry)
