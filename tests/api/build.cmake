pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
target_link_libraries(test-api PRIVATE PkgConfig::CJSON)
