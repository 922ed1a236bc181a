/* What plait needs of threads beyond portable pthreads. */
#ifndef PLAIT_OS_THREAD_H
#define PLAIT_OS_THREAD_H

/* The name that debuggers and top show for the calling thread. */
void plait_os_name_thread(const char *name);

/* How often the scheduler has taken the core from the calling thread while that could have run on.
 * A yield counts only if it let another thread run. */
long plait_os_involuntary_switches(void);

#endif
