set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The adjx authors")
set(CPACK_PACKAGE_DESCRIPTION "adjx records the messages and collectives of an MPI program, and sends their
adjoints the opposite way, so that the gradient of a parallel simulation is exact.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build[^/]*/")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libev is loaded at run time, so the scan of shared libraries misses it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libev4, libopenmpi-dev, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libucx-dev, libpmix-dev, zlib1g-dev, libadolc-dev")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
