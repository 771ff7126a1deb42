# godwit_bench(<name> USES <target>...) defines the program bench_<name> from <name>.cpp.
function(godwit_bench name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE ${arg_USES})
endfunction()

godwit_bench(tokenizer USES godwit_text)
godwit_bench(cpu USES godwit_cpu godwit_engine)
godwit_bench(engine USES godwit_api)
godwit_bench(load_memory USES godwit_api)
godwit_bench(lora USES godwit_model)
godwit_bench(server_load USES godwit_base)
godwit_bench(sampling USES godwit_api godwit_engine)
