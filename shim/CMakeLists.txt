add_executable(farm-cc farm_cc.c)

add_library(farm-trace MODULE trace_exec.c trace_follow.c trace_hooks.c trace_log.c
                              trace_redirect.c)
set_target_properties(farm-trace PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
# The fortified headers would turn the functions that the tracer defines into inline wrappers.
target_compile_options(farm-trace PRIVATE -U_FORTIFY_SOURCE)
target_link_libraries(farm-trace PRIVATE ${CMAKE_DL_LIBS})
