cmake_minimum_required(VERSION 3.21)
project(topopt CXX)

find_package(adjx REQUIRED)
find_package(PNG REQUIRED)

add_executable(topopt main.cpp beam.cpp element.cpp halo.cpp optimiser.cpp picture.cpp solver.cpp)
target_compile_features(topopt PRIVATE cxx_std_17)
target_link_libraries(topopt PRIVATE PNG::PNG)
adjx_enzyme(topopt)
