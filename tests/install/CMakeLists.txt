# A user's CMake project, which finds Tarry in both ways.
cmake_minimum_required(VERSION 3.16)
project(train C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(tarry 0.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(described REQUIRED IMPORTED_TARGET tarry)

foreach(language c cpp)
  add_executable(train-${language}-shared train.${language})
  target_link_libraries(train-${language}-shared tarry::tarry)
  add_executable(train-${language}-static train.${language})
  target_link_libraries(train-${language}-static tarry::static)
  add_executable(train-${language}-pkg-config-shared train.${language})
  target_link_libraries(train-${language}-pkg-config-shared PkgConfig::described)
endforeach()

file(WRITE ${CMAKE_BINARY_DIR}/onnx.c "#include <tarry/onnx.h>\nint main(void) { ty_function_free(ty_onnx_load(0, 0)); }\n")
add_executable(links-onnx ${CMAKE_BINARY_DIR}/onnx.c)
target_link_libraries(links-onnx tarry::onnx)
