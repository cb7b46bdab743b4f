# Targets that build a part of the tree: `programs` is all that gets installed, and `standins` the simulated hardware.

function(shakedown_add_to_groups folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^(programs|standins|.*_test)$")
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${folder})
  if(targets AND name MATCHES "^tests/standins")
    add_dependencies(standins ${targets})
  elseif(targets AND NOT name MATCHES "^tests")
    add_dependencies(programs ${targets})
  endif()

  get_property(subfolders DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    shakedown_add_to_groups(${subfolder})
  endforeach()
endfunction()

add_custom_target(programs)
add_custom_target(standins)
shakedown_add_to_groups(${PROJECT_SOURCE_DIR})
