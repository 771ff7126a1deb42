# tests/server/test_shared_cache.py runs the store against a real server.
godwit_test(store SOURCES store_test.cpp USES godwit_store)
