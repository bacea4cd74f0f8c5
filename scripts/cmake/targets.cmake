# How Shardgrad's own targets are built.
set(SHARDGRAD_FOLDERS core autograd dist optim io apps)

# Header-only libraries, needed to build Shardgrad but not to use it.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(FastFloat REQUIRED)
find_path(SHARDGRAD_XXHASH_INCLUDE xxhash.h REQUIRED)

# Links give headers their "shardgrad/" prefix while each stays beside its source.
set(SHARDGRAD_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${SHARDGRAD_INCLUDE_DIR}/shardgrad)
foreach(folder IN LISTS SHARDGRAD_FOLDERS)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${SHARDGRAD_INCLUDE_DIR}/shardgrad/${folder} SYMBOLIC)
endforeach()

file(GLOB SHARDGRAD_PUBLIC_HEADERS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     core/*.h autograd/*.h dist/*.h optim/*.h io/*.h apps/*.h apps/ctr/*.h apps/ctr/models/*.h apps/retrieval/*.h)
# A plug-in fits a program only if both were built with the same ones.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${SHARDGRAD_PUBLIC_HEADERS})
set(SHARDGRAD_HEADERS "")
foreach(header IN LISTS SHARDGRAD_PUBLIC_HEADERS)
  file(SHA1 ${PROJECT_SOURCE_DIR}/${header} hash)
  string(SHA1 SHARDGRAD_HEADERS "${SHARDGRAD_HEADERS}${hash}")
endforeach()

function(shardgrad_private_settings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                         # GCC 12 raises these falsely, in std::string and for a member's initializer list.
                         "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-dangling-pointer>"
                         # In a unity build it takes every source for a header.
                         $<$<AND:$<CXX_COMPILER_ID:GNU>,$<BOOL:${CMAKE_UNITY_BUILD}>>:-Wno-subobject-linkage>
                         $<$<BOOL:${SHARDGRAD_WERROR}>:-Werror>)
  target_include_directories(${target} SYSTEM PRIVATE ${SHARDGRAD_XXHASH_INCLUDE})
  target_compile_definitions(${target} PRIVATE SHARDGRAD_VERSION="${PROJECT_VERSION}")
endfunction()

# Highway includes such a source once for each instruction set, so a unity build cannot join it to others.
function(shardgrad_kernel_sources)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# For code that runs once in a run or a step, and not for each row. Optimising it fully doubles its compile time.
function(shardgrad_cold target)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

function(shardgrad_library_settings target)
  shardgrad_private_settings(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # A project that fetches Shardgrad and sets no build type still wants fast kernels.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3> -fno-math-errno -fno-semantic-interposition)
  target_compile_definitions(${target} PRIVATE
    # Keeps the linker from mixing our Eigen code with a user's, which was compiled for another CPU.
    Eigen=shardgrad_eigen
    # Each release of Highway adds targets, so these are the ones to keep. The bit after NEON is NEON without AES.
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_NEON*2|HWY_EMU128|HWY_SCALAR))")
endfunction()

# One library for the current folder: shardgrad::NAME, made of the sources that match the patterns. Those that also
# match COLD are compiled as `shardgrad_cold` says.
function(shardgrad_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;COLD;PUBLIC;PRIVATE;HEADER_ONLY")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_SOURCES})
  list(TRANSFORM arg_HEADER_ONLY REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  set(target shardgrad_${name})
  if(arg_COLD)
    file(GLOB_RECURSE cold CONFIGURE_DEPENDS ${arg_COLD})
    list(REMOVE_ITEM sources ${cold})
    list(APPEND sources $<TARGET_OBJECTS:${target}_cold>)
    add_library(${target}_cold OBJECT ${cold})
    shardgrad_library_settings(${target}_cold)
    shardgrad_cold(${target}_cold)
    target_link_libraries(${target}_cold PRIVATE ${arg_PUBLIC} ${arg_PRIVATE} ${arg_HEADER_ONLY})
  endif()
  add_library(${target} STATIC ${sources})
  add_library(shardgrad::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  shardgrad_library_settings(${target})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} ${arg_HEADER_ONLY})
endfunction()

function(shardgrad_program name)
  add_executable(${name} ${ARGN})
  shardgrad_private_settings(${name})
  target_link_libraries(${name} PRIVATE shardgrad::shardgrad)
endfunction()
