/* For --bind: divides the cores that this process may use among the ranks. */
#ifndef PLAIT_RUN_CORES_H
#define PLAIT_RUN_CORES_H

/* Every rank gets the same number of whole cores. The ranks are spread evenly over packages, NUMA
 * nodes and caches, and consecutive ranks are neighbours. With more ranks than cores, each gets one
 * core, round robin. */
void cores_divide(int size);

/* These two follow cores_divide. The first binds the calling process, or gives -1 and errno. */
int cores_bind(int rank);
void cores_show(int rank);

#endif
