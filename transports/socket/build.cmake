# OpenSSL serves PLAIT_SECRET and PLAIT_TLS. A build without it refuses both.
option(PLAIT_WITH_OPENSSL "Offer PLAIT_SECRET and PLAIT_TLS, if OpenSSL is found" ON)

set(PLAIT_HAVE_OPENSSL FALSE)
if(PLAIT_WITH_OPENSSL)
  find_package(OpenSSL 3.0)
  set(PLAIT_HAVE_OPENSSL ${OPENSSL_FOUND})
endif()
if(PLAIT_HAVE_OPENSSL)
  target_compile_definitions(plait_internal INTERFACE PLAIT_HAVE_OPENSSL)
  target_link_libraries(plait_internal INTERFACE OpenSSL::SSL OpenSSL::Crypto)
endif()
