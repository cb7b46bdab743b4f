# jobs/ and etc/ are installed under share/, and linked there in the build tree.

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${SHAKEDOWN_SHARE_DIR})
foreach(folder jobs etc)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${SHAKEDOWN_SHARE_DIR}/${folder} SYMBOLIC)
  install(DIRECTORY ${folder} DESTINATION ${SHAKEDOWN_SHARE_DIR} USE_SOURCE_PERMISSIONS)
endforeach()
install(DIRECTORY docs DESTINATION share/doc/shakedown)
install(FILES README.md DESTINATION share/doc/shakedown)
