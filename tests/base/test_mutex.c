/* A condition's deadline is on the clock of plait_now. */
#include <criterion/criterion.h>

#include "base/mutex.h"

Test(mutex, a_wait_lasts_until_its_deadline) {
  plait_mutex lock = PLAIT_MUTEX_INITIALIZER;
  pthread_cond_t condition;
  plait_condition_init(&condition);
  plait_time deadline = plait_now() + 50 * PLAIT_MILLISECOND;
  plait_mutex_lock(&lock);
  while (plait_mutex_wait_until(&lock, &condition, deadline)) continue;
  plait_mutex_unlock(&lock);
  cr_assert_geq(plait_now(), deadline);
}
