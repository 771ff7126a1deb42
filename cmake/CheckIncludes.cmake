# Fails if a file under FOLDER includes a project header from outside the folders in ALLOWED (a|b).

file(GLOB_RECURSE files ${FOLDER}/*.cpp ${FOLDER}/*.hpp ${FOLDER}/*.cu ${FOLDER}/*.cuh)
foreach(file IN LISTS files)
  file(STRINGS ${file} includes REGEX "^#include \"")
  list(FILTER includes EXCLUDE REGEX "^#include \"(godwit|${ALLOWED})/")
  if(includes)
    message(FATAL_ERROR "${file} reaches outside its layers (${ALLOWED}): ${includes}")
  endif()
endforeach()
