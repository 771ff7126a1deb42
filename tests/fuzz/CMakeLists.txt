set(joined file_seeds.cpp file_targets.cpp grammar_targets.cpp json_mutator.cpp request_target.cpp
  targets.cpp tiny_model.cpp vocabulary_target.cpp)
# The browser has a ZipArchive of its own, which gets another name to be linked beside libzip's.
set(browser browser_zip.cpp ${PROJECT_SOURCE_DIR}/src/browser/zip_archive.cpp)
set_source_files_properties(${browser} PROPERTIES COMPILE_DEFINITIONS ZipArchive=BrowserZipArchive)

add_library(fuzz_targets STATIC ${joined} ${browser})
godwit_join(fuzz_targets ${joined})
target_link_libraries(fuzz_targets PUBLIC godwit_server test_models)

godwit_test(fuzz USES fuzz_targets SOURCES findings_test.cpp json_mutator_test.cpp replay_test.cpp)

if(GODWIT_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # Coverage of what parses nothing would only slow the fuzzer down and mislead it.
  foreach(target godwit_cpu godwit_jobs)
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endforeach()
  foreach(target godwit_http test_models test_reference test_support)
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
  endforeach()
endif()
