# The simulated farm, which bench/replay.c uses too, and the test that runs it with faults.
add_library(farm_simulation STATIC world.c)
target_link_libraries(farm_simulation PUBLIC coordinator_core)

add_executable(simulation main.c scenario.c rules.c)
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit)
target_link_libraries(simulation PRIVATE farm_simulation)
add_test(NAME simulation COMMAND simulation)
