# OpenSSL serves PLAIT_SECRET and PLAIT_TLS. A build without it refuses both.
find_package(OpenSSL 3.0)
set(PLAIT_HAVE_OPENSSL ${OPENSSL_FOUND})
if(PLAIT_HAVE_OPENSSL)
  target_compile_definitions(plait_internal INTERFACE PLAIT_HAVE_OPENSSL)
  target_link_libraries(plait_internal INTERFACE OpenSSL::SSL OpenSSL::Crypto)
endif()
