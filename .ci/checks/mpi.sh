#!/usr/bin/env bash
# Runs the transport and device suites, and jobs with a faulty rank, under Open MPI and MPICH on this machine alone.
set -euo pipefail

export CGO_ENABLED=0
go test -c -o "$WORK/" ./internal/dist/transport ./device
go build -o "$WORK/faultjob" ./device/mpi/internal/faultjob
go build -tags nompi -o "$WORK/faultjob-nompi" ./device/mpi/internal/faultjob
if go list -tags nompi -deps ./device/mpi | grep purego || go list -deps ./device | grep purego; then
  echo "only device/mpi may need purego, and not under the nompi tag" >&2
  exit 1
fi
cd "$WORK"

limit=50
open_mpi() {
  timeout -k 5 "$limit" mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca oob_tcp_if_include lo "$@"
}
openmpi() { open_mpi --bind-to none --mca btl self,vader "$@"; }
tcp() { open_mpi --bind-to none --mca btl self,tcp --mca btl_tcp_if_include lo "$@"; }
mpich() { UCX_TLS=self,sm timeout -k 5 "$limit" mpirun.mpich -iface lo -hosts localhost "$@"; }

# expect passes|fails PHRASE COMMAND...: the command ends that way by itself, and prints the phrase.
expect() {
  local want=$1 phrase=$2 log status=0 got=fails start=$SECONDS
  shift 2
  log=$(mktemp "$WORK/log.XXXXXX")
  # Open MPI jobs that start together race to make a shared session folder.
  OMPI_MCA_orte_tmpdir_base=$(mktemp -d "$WORK/s.XXXX") "$@" >"$log" 2>&1 </dev/null || status=$?
  if ((status == 0)); then got=passes; fi
  if ((SECONDS - start >= limit)); then got=hangs; fi
  if [[ $got != "$want" ]] || ! grep -qE -- "$phrase" "$log"; then
    echo "FAIL $*: it $got (status $status); want that it $want with \"$phrase\"" >&2
    cat "$log" >&2
    return 1
  fi
  echo "ok   $*"
}

for launcher in openmpi mpich tcp; do
  for ranks in 2 3 4; do
    expect passes PASS "$launcher" -n "$ranks" ./transport.test
    expect passes PASS "$launcher" -n "$ranks" ./device.test -test.run '^TestShared'
  done
done

# These jobs mostly sleep, so the launchers' series run side by side.
faults() {
  for fault in "${@:2}"; do
    case $fault in
      busy | lingers | outlives | signals) expect passes "as expected" "$1" -n 3 ./faultjob "$fault" ;;
      # The launcher may end the others before they notice.
      killed) expect fails "as expected|signal 9" "$1" -n 3 ./faultjob "$fault" ;;
      *) expect fails "as expected" "$1" -n 3 ./faultjob "$fault" ;;
    esac
  done
}
series=()
for launcher in openmpi mpich; do
  faults "$launcher" signals outlives busy lingers &
  series+=($!)
  faults "$launcher" fails killed paused shorter longer cancels &
  series+=($!)
  faults "$launcher" leaves deadlocks &
  series+=($!)
done
faults tcp killed paused busy &
series+=($!)
failed=0
for pid in "${series[@]}"; do
  wait "$pid" || failed=1
done
((failed == 0))

expect fails "install Open MPI" openmpi -n 2 env GRADUS_MPI_LIBRARY="$WORK/absent.so" ./faultjob signals
expect fails "has no MPI_Init_thread" mpich -n 2 env GRADUS_MPI_LIBRARY=libm.so.6 ./faultjob signals
expect fails "doesn't match the launcher" openmpi -n 2 env UCX_TLS=self,sm GRADUS_MPI_LIBRARY=libmpich.so.12 ./faultjob signals
expect fails "without the nompi tag" mpich -n 2 ./faultjob-nompi signals

# A command typed into the shell of srun --pty is alone.
expect passes PASS env SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1 PMIX_RANK=0 ./transport.test

# conda's MPICH 5: its library is found beside its launcher, and it has the standard ABI too.
conda=${XDG_CACHE_HOME:-$HOME/.cache}/gradus-mpich
[[ -x $conda/bin/mpiexec ]] || micromamba create -y -q -p "$conda" -c conda-forge 'mpich=5'
mpich5() { UCX_TLS=self,sm timeout -k 5 "$limit" "$conda/bin/mpiexec" -iface lo -hosts localhost "$@"; }
expect passes "calling init: $conda/lib/libmpi.so.12" mpich5 -n 2 env LD_DEBUG=libs ./transport.test
expect passes PASS mpich5 -n 3 env GRADUS_MPI_LIBRARY="$conda/lib/libmpi_abi.so" ./transport.test
expect passes "as expected" mpich5 -n 3 ./faultjob outlives
expect passes "as expected" mpich5 -n 3 env GRADUS_MPI_LIBRARY="$conda/lib/libmpi_abi.so" ./faultjob outlives
expect fails "as expected" mpich5 -n 3 env GRADUS_MPI_LIBRARY="$conda/lib/libmpi_abi.so" ./faultjob longer

if (($(nproc) > 1)); then
  cpu=$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')
  expect passes "bound to 1 of its" openmpi -n 2 taskset -c "$cpu" ./faultjob signals
fi
