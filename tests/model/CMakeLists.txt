godwit_test(model SOURCES containers_test.cpp equalisation_test.cpp golden_test.cpp hooks_test.cpp loading_test.cpp placement_test.cpp random_test.cpp USES test_models)
godwit_test(cuda SOURCES cuda_state_test.cpp cuda_test.cpp USES test_models)
godwit_test(adapters SOURCES lora_test.cpp state_test.cpp writing_test.cpp USES test_models)
