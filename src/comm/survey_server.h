/* Answers plait-status. The contexts of a control thread share one server, and so one descriptor.
 * Everything here runs on that thread. */
#ifndef PLAIT_COMM_SURVEY_SERVER_H
#define PLAIT_COMM_SURVEY_SERVER_H

#include "comm/comm.h"

/* The first context opens the server. Each calls its `leave_surveys` when it closes, and the last
 * one so closes the server. */
plait_status plait_survey_server_add(plait_context *context);

/* For a survey whose user is a communicator of a context that has been added. */
extern const plait_survey_hooks plait_survey_server_hooks;

#endif
