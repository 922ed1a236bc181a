/* plait-run, with shell scripts for ranks. */
#include "shell.h"

/* A zombie is gone too: a container may have nobody to collect it. */
#define GONE "gone() { ! grep -qs '^State:.[^Z]' /proc/$1/status; };"

Test(run, tells_each_rank_its_number_and_the_jobs_size) {
  EXPECT_SHELL(
      "plait-run -n 3 sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR' |"
      "sort",
      0, "^0/3 0/3 127.0.0.1\n1/3 1/3 127.0.0.1\n2/3 2/3 127.0.0.1\n$");
  EXPECT_SHELL("plait-run -np 3 printenv MASTER_PORT | uniq", 0, "^[1-9][0-9]{3,4}\n$");
}

Test(run, hides_an_outer_launcher) {
  EXPECT_SHELL(
      "RANK=7 OMPI_COMM_WORLD_RANK=7 PMI_RANK=7 PMI_FD=7 SLURM_PROCID=7 PADDLE_TRAINER_ID=7 "
      "TORCHELASTIC_USE_AGENT_STORE=7 JSM_NAMESPACE_RANK=7 PALS_RANKID=7 SLURM_JOB_ID=7 plait-run "
      "-n 1 env |"
      "grep -E '^(RANK|OMPI_|PMI_|SLURM_|PADDLE_|TORCHELASTIC_|JSM_|PALS_).*=7$'",
      0, "^SLURM_JOB_ID=7\n$");
}

Test(run, makes_a_secret_for_each_job_unless_there_is_one) {
  EXPECT_SHELL("PLAIT_SECRET=mine plait-run -n 1 printenv PLAIT_SECRET", 0, "^mine\n$");
#ifdef PLAIT_HAVE_OPENSSL
  EXPECT_SHELL("for job in 1 2; do plait-run -n 2 printenv PLAIT_SECRET; done | uniq", 0,
               "^([0-9a-f]{64}\n){2}$");
#else
  EXPECT_SHELL("plait-run -n 1 sh -c 'echo ${PLAIT_SECRET-none}'", 0, "^none\n$");
#endif
}

#define MISSPELT "PLAIT_TIMOUT is no setting, and is ignored; the nearest is PLAIT_TIMEOUT\n"

Test(run, points_out_a_misspelt_setting_as_plait_info_and_the_log_do) {
  EXPECT_SHELL("PLAIT_TIMOUT=30 plait-run -n 2 true", 0, "^plait-run: " MISSPELT "$");
  EXPECT_SHELL("PLAIT_TIMOUT=30 plait-info >/dev/null", 0, "^plait-info: " MISSPELT "$");
  EXPECT_SHELL("PLAIT_TIMOUT=30 PLAIT_LOG=error plait-info", 0, "plait\\[[0-9]+]: " MISSPELT);
  EXPECT_SHELL("plait_secret=sesame plait-run -n 1 true", 0,
               "^plait-run: plait_secret is no setting, [a-z ;]+ PLAIT_SECRET\n$");
  EXPECT_SHELL("PLAIT_MASTER_PORT=1 plait-run -n 1 true", 0, "nearest is MASTER_PORT\n$");
  EXPECT_SHELL("PLAIT_ISA=auto PLAIT_TRACE= PLAIT_TEST_SEED=1 plait-run -n 1 true", 0, "^$");
}

Test(run, leaves_arguments_as_they_are) {
  EXPECT_SHELL("plait-run -n 1 printf '<%s>' -n --tag 'a b' '$x;' ''", 0,
               "^<-n><--tag><a b><\\$x;><>$");
}

Test(run, gives_its_input_to_rank_0) {
  EXPECT_SHELL("echo word | plait-run -n 3 --tag cat", 0, "^\\[0] word\n$");
}

Test(run, tags_whole_lines_on_each_stream) {
  EXPECT_SHELL(
      "plait-run -n 2 --tag sh -c 'printf a; sleep 0.05; echo b; echo c >&2; printf d' >out 2>err;"
      "sort out; sort err",
      0, "^\\[0] ab\n\\[0] d\n\\[1] ab\n\\[1] d\n\\[0] c\n\\[1] c\n$");
}

Test(run, keeps_long_lines_apart) {
  EXPECT_SHELL(
      "plait-run -n 2 --tag sh -c 'head -c 3000000 /dev/zero | tr \\\\0 $RANK; echo' >out;"
      "tr -s 01 <out | sort; wc -c <out",
      0, "^\\[0] 0\n\\[1] 1\n6000010\n$");
}

Test(run, ends_when_its_reader_does) {
  EXPECT_SHELL("plait-run -n 2 --tag env --default-signal yes | head -n 1; exit ${PIPESTATUS[0]}",
               141, "\\[[01]] y\n");
}

Test(run, reports_output_that_is_lost) {
  EXPECT_SHELL("plait-run -n 1 --tag echo word >/dev/full", 0, "output of rank 0: No space left");
}

Test(run, gives_ranks_standard_streams_though_its_own_are_closed) {
  EXPECT_SHELL("plait-run -n 2 sh -c 'cat && echo word' <&- >&-", 0, "^$");
}

Test(run, takes_the_descriptors_that_it_needs_but_leaves_the_ranks_their_limit) {
  EXPECT_SHELL("ulimit -Sn 32; plait-run -n 20 --tag sh -c 'ulimit -Sn' | grep -c '] 32$'", 0,
               "^20\n$");
}

Test(run, starts_more_ranks_than_it_may_have_descriptors) {
  EXPECT_SHELL("ulimit -n 40; plait-run -n 100 printenv RANK | sort -u | wc -l", 0, "^100\n$");
  EXPECT_SHELL("ulimit -n 64; plait-run -n 19 --tag printenv RANK | sort -u | wc -l", 0, "^19\n$");
  /* The pipes of these ranks are with a child, and still tell which of them exited first. */
  EXPECT_SHELL(
      "ulimit -n 40; for round in {1..3}; do mkfifo $round; export round; plait-run -n 60 bash -c '"
      "  ((RANK == 59)) && : >ready$round; ((RANK > 1)) && exit;"
      "  if ((RANK)); then exec 3>$round; await test -e ready$round; exit 9; fi;"
      "  read <$round' 2>&1 | cut -d ' ' -f 2,3; done | uniq",
      0, "^rank 1\n$");
  EXPECT_SHELL(GONE
               "ulimit -n 40; plait-run -n 60 sh -c 'sleep 100 & echo $$ $! >$RANK; wait' &"
               "for rank in {0..59}; do await test -s $rank; done; kill -KILL $!;"
               "for pid in $(cat {0..59}); do await gone $pid; done; echo all gone",
               0, "all gone");
}

Test(run, names_the_rank_that_failed_and_ends_the_rest) {
  EXPECT_SHELL("plait-run -n 3 sh -c '[ $RANK = 1 ] && exit 7; sleep 100'", 7,
               "^plait-run: rank 1 \\(pid [0-9]+\\) exited with status 7; ending the others\n$");
}

Test(run, reports_the_rank_that_exited_first_and_not_those_that_noticed) {
  EXPECT_SHELL(
      "for round in {1..20}; do mkfifo $round.{0,1,2}; export round; plait-run -n 4 bash -c '"
      "  if ((RANK == 3)); then exec 3>$round.0 4>$round.1 5>$round.2; sleep 0.01; exit 9; fi;"
      "  read <$round.$RANK' 2>&1 | cut -d ' ' -f 2,3; done | uniq",
      0, "^rank 3\n$");
}

/* plait-run is stopped meanwhile, and finds more exits than one look at its event queue gives. */
Test(run, reports_the_rank_that_exited_first_among_hundreds_that_it_learns_of_at_once) {
  EXPECT_SHELL(
      GONE
      "mkfifo others first second; plait-run -n 300 sh -c 'echo $$ >$RANK; case $RANK in"
      "  0) read line <second; exit 8;; 1) read line <first; exit 9;; *) : <others;; esac' &"
      "for rank in {0..299}; do await test -s $rank; done; kill -STOP $!; exec 3>others;"
      "for pid in $(cat {2..299}); do await gone $pid; done;"
      "echo >first; await gone $(<1); echo >second; await gone $(<0);"
      "kill -CONT $!; wait $!",
      9, "rank 1 ");
}

Test(run, reports_a_killed_rank_before_one_that_exited_with_an_error) {
  EXPECT_SHELL(
      "plait-run -n 2 bash -c 'if ((RANK)); then await test -e left; kill -KILL $$; fi;"
      "  : >left; exit 1'",
      137, "^plait-run: rank 1 .* killed by signal 9 \\(Killed\\)\n$");
}

Test(run, kills_ranks_that_will_not_end) {
  EXPECT_SHELL(
      "plait-run -n 2 --grace 0.5 bash -c 'if ((RANK)); then await test -e ready; exit 3; fi;"
      "  trap \"echo asked\" TERM; : >ready; while :; do sleep 100 & wait; done'",
      3, "asked");
}

Test(run, can_keep_the_others_going) {
  EXPECT_SHELL(
      "plait-run -n 3 --keep-going bash -c '((RANK == 1)) && kill -KILL $$;"
      "  await grep -q keep log; sleep 0.5; echo finished' 2>log; status=$?; cat log; exit $status",
      137, "^finished\nfinished\nplait-run: rank 1 .* the others keep going\n$");
}

Test(run, passes_on_each_signal_once) {
  EXPECT_SHELL(
      "for name in INT TERM; do export name;"
      "  plait-run -n 2 bash -c 'trap \"echo $name; stop=1\" $name; : >$name$RANK;"
      "    until ((stop)); do sleep 0.01; done 2>/dev/null; sleep 0.05' &"
      "  await test -e ${name}0 -a -e ${name}1; kill -$name $!; wait $!; echo $?; done",
      0, "^INT\nINT\n130\nTERM\nTERM\n143\n$");
}

Test(run, leaves_nothing_running_when_it_is_killed) {
  EXPECT_SHELL(GONE
               "plait-run -n 2 sh -c 'sleep 100 & echo $$ $! >$RANK; wait' &"
               "await test -s 0 -a -s 1; kill -KILL $!;"
               "for pid in $(cat 0 1); do await gone $pid; done; echo all gone",
               0, "all gone");
}

Test(run, reports_a_program_that_cannot_run_once) {
  EXPECT_SHELL("plait-run -n 4 ./absent", 127,
               "^plait-run: cannot run ./absent: No such [^\n]*\n$");
  EXPECT_SHELL(": >text; plait-run -n 4 --tag ./text", 126, "^[^\n]*Permission denied\n$");
  EXPECT_SHELL(": >job.py; plait-run -n 4 job.py", 127,
               "^[^\n]*write ./job.py, or its interp[^\n]*\n$");
}

Test(run, explains_wrong_usage) {
  EXPECT_SHELL("plait-run true", 2, "-n must come before the program", "usage:");
  EXPECT_SHELL("plait-run -n 2", 2, "no program");
  EXPECT_SHELL("plait-run -n 0 true", 2, "from 1 to 4096, not \"0\"");
  EXPECT_SHELL("plait-run -n 2x true", 2, "not \"2x\"");
  EXPECT_SHELL("plait-run -n 99999999999999999999 true", 2, "from 1 to 4096");
  EXPECT_SHELL("plait-run -n 2 --grace nan true", 2, "--grace takes seconds");
  EXPECT_SHELL("plait-run -n 2 --tog true", 2, "--tog");
  EXPECT_SHELL("ulimit -n 32; plait-run -n 100 --tag sleep 100", 125,
               "--tag needs.*Too many open files");
}
