set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB protos CONFIGURE_DEPENDS *.proto)

foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND sources ${generated}/proto/${name}.pb-c.c ${generated}/proto/${name}.pb-c.h)
endforeach()

add_custom_command(
  OUTPUT ${sources}
  COMMAND protoc-c --c_out=${generated} -I${CMAKE_SOURCE_DIR} -I/usr/include ${protos}
  DEPENDS ${protos})
add_library(farm_proto STATIC ${sources})
target_link_libraries(farm_proto PUBLIC protobuf-c)
