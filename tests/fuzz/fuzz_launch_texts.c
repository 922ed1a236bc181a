/* The texts that come from a launcher or a user: a URL, a host list, an endpoint, a PMI line. */
#include "bootstrap/rendezvous.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *text = take_text(&(fuzz_input){bytes, size});
  plait_url url;
  if (plait_url_parse(text, &url) == PLAIT_OK)
    REQUIRE(url.scheme == PLAIT_URL_FILE ? *url.path == '/'
                                         : *url.endpoint.host && url.endpoint.port);

  plait_endpoint endpoint = {.port = 1}, again;
  if (plait_first_of_host_list(text, endpoint.host))
    REQUIRE(plait_endpoint_set_host(&again, endpoint.host, strlen(endpoint.host)));
  if (plait_endpoint_parse(&endpoint, text, size)) {
    plait_endpoint_text described = plait_endpoint_describe(&endpoint);
    REQUIRE(plait_endpoint_parse(&again, described.text, strlen(described.text)));
    REQUIRE(strcmp(again.host, endpoint.host) == 0 && again.port == endpoint.port);
  }

  char digits[17], encoded[sizeof digits];
  uint8_t decoded[sizeof digits / 2];
  if (plait_pmi_field(text, "value", digits, sizeof digits) &&
      plait_hex_decode(digits, decoded, strlen(digits) / 2)) {
    plait_hex_encode(decoded, strlen(digits) / 2, encoded);
    REQUIRE(strcmp(digits, encoded) == 0);
  }
  free(text);
  return 0;
}
