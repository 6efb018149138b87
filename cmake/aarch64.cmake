# Builds Wheelfarm for aarch64, against the sysroot that sysroot.sh makes.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(FARM_SYSROOT ${CMAKE_CURRENT_LIST_DIR}/../build/toolkits/sysroot
    CACHE PATH "Debian's arm64 packages, unpacked")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FARM_SYSROOT)
get_filename_component(CMAKE_SYSROOT ${FARM_SYSROOT} ABSOLUTE)
