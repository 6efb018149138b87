add_executable(farm-gpu main.c)
target_link_libraries(farm-gpu PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(main.c PROPERTIES
  COMPILE_DEFINITIONS SELFTEST_PTX="${CMAKE_CURRENT_SOURCE_DIR}/selftest.ptx"
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/selftest.ptx)
