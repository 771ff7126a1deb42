include_guard(GLOBAL)

set(GODWIT_WORLD_VOCAB "" CACHE FILEPATH
  "A local rwkv_vocab_v20230424.txt to embed, instead of the one fetched with pip")

# While pip builds a wheel, it hides itself through PYTHONPATH. -E ignores that.
function(godwit_has_pip result python)
  execute_process(COMMAND ${python} -E -m pip --version RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# godwit_world_vocabulary(<variable>)
#
# Sets the variable to the path of the World vocabulary: GODWIT_WORLD_VOCAB, or else the copy in the
# official rwkv package (Apache-2.0). pip fetches that from the index it is set up to use, once per
# build tree. Nothing in the package is installed or run.
function(godwit_world_vocabulary variable)
  set(version 0.8.32)
  set(wheel_sha256 d3f0594810a4a7e91569f177003ec22294c3eabc91c5f8d0ff3511702d4b67c1)
  set(member rwkv/rwkv_vocab_v20230424.txt)

  if(GODWIT_WORLD_VOCAB)
    cmake_path(ABSOLUTE_PATH GODWIT_WORLD_VOCAB BASE_DIRECTORY ${PROJECT_SOURCE_DIR}
      OUTPUT_VARIABLE path)
    if(NOT EXISTS "${path}" OR IS_DIRECTORY "${path}")
      message(FATAL_ERROR "GODWIT_WORLD_VOCAB names ${path}, which is not a file. "
        "Correct the path, or pass -DGODWIT_WORLD_VOCAB= to fetch the vocabulary with pip.")
    endif()
    set(${variable} "${path}" PARENT_SCOPE)
    return()
  endif()

  set(folder ${PROJECT_BINARY_DIR}/downloads/rwkv-${version})
  set(path ${folder}/rwkv_vocab_v20230424.txt)
  set(${variable} ${path} PARENT_SCOPE)
  if(EXISTS ${path})
    return()
  endif()

  string(CONCAT remedy "To build without fetching it, pass -DGODWIT_WORLD_VOCAB=<path> with a copy "
    "of ${member} from the Python package rwkv ${version}.")
  find_program(python_with_pip NAMES python3 python VALIDATOR godwit_has_pip NO_CACHE)
  if(NOT python_with_pip)
    message(FATAL_ERROR "The World vocabulary is fetched with pip, but no Python here has it. "
      "Install pip (on Debian, python3-pip). ${remedy}")
  endif()

  message(STATUS "Fetching the World vocabulary from the Python package rwkv ${version}")
  set(scratch ${folder}/partial)
  set(wheel ${scratch}/rwkv-${version}-py3-none-any.whl)
  file(REMOVE_RECURSE ${scratch})
  execute_process(
    COMMAND ${python_with_pip} -E -m pip download rwkv==${version} --no-deps --only-binary :all:
            --dest ${scratch} --quiet --no-input --disable-pip-version-check
    RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(NOT status EQUAL 0 OR NOT EXISTS ${wheel})
    message(FATAL_ERROR "pip could not fetch the package that holds the World vocabulary:\n${log}"
      "Check the network and pip's settings. ${remedy}")
  endif()
  file(SHA256 ${wheel} actual)
  if(NOT actual STREQUAL wheel_sha256)
    message(FATAL_ERROR "The package rwkv ${version} should have the SHA-256 ${wheel_sha256}, but "
      "the one that pip fetched has ${actual}. Check pip's index. ${remedy}")
  endif()

  # The file gets its final name only once it is whole.
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${scratch} PATTERNS ${member} TOUCH)
  file(RENAME ${scratch}/${member} ${path})
  file(REMOVE_RECURSE ${scratch})
endfunction()
