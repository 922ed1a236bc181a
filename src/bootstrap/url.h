/* The URL in PLAIT_STORE. */
#ifndef PLAIT_BOOTSTRAP_URL_H
#define PLAIT_BOOTSTRAP_URL_H

#include <limits.h>

#include "bootstrap/endpoint.h"

typedef enum { PLAIT_URL_TCP, PLAIT_URL_FILE, PLAIT_URL_REDIS } plait_url_scheme;

/* The texts are decoded, and empty where the URL has none. */
typedef struct {
  plait_url_scheme scheme;
  plait_endpoint endpoint;
  char path[PATH_MAX];
  char user[256], password[1024], database[12], job[128];
} plait_url;

/* A pure function. The error never quotes the URL, which may hold a password. */
plait_status plait_url_parse(const char *text, plait_url *url);

#endif
