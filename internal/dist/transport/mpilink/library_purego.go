//go:build !nompi && !android && !ios && (linux || darwin) && (amd64 || arm64)

package mpilink

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// function is a C function whose arguments are all integers or pointers.
type function struct {
	name    string
	address uintptr
}

// abi holds the constants in which Open MPI, MPICH and the standard ABI of MPI 5 differ.
// Handles are ints in MPICH, and pointers in the others.
type abi struct {
	commWorld, byteType, errorsReturn uintptr
	anySource                         int
	truncateClass                     int32
	tagBoundKey                       uintptr
	threadFunneled                    int32
}

type systemLibrary struct {
	abi
	rank, size int
	unload     uintptr // the library's handle, if finalize must unload it

	initThread, commRank, commSize, setErrhandler, isend, irecv, testRequest function
	getCount, errorClass, errorString, version, finalizeAll, usleep, getAttr function

	// C writes its results here. The struct is pinned for good, and a call allocates nothing.
	pinner   runtime.Pinner
	args     [7]uintptr
	handle   uint64
	status   [8]uint64
	number   int32
	tagBound *int32     // in the library's memory
	text     [8192]byte // MPICH's MPI_MAX_LIBRARY_VERSION_STRING, the longest of all
}

// safeEnvironment holds settings that keep the libraries under MPI from breaking Go's runtime. A variable that is already set is kept.
var safeEnvironment = [][2]string{
	// They would take over signals that Go needs, or that the program handles.
	{"UCX_ERROR_SIGNALS", ""}, {"UCX_DEBUG_SIGNO", "0"}, {"OMPI_MCA_opal_signal", ""},
	{"IPATH_NO_BACKTRACE", "1"}, {"HFI_NO_BACKTRACE", "1"},
	// Go returns pages to the system behind libc's back, which a cache of RDMA registrations would miss.
	{"UCX_RCACHE_ENABLE", "n"}, {"UCX_IB_REG_METHODS", "direct"}, {"UCX_WARN_UNUSED_ENV_VARS", "n"},
	{"OMPI_MCA_mpi_leave_pinned", "0"}, {"FI_MR_CACHE_MAX_COUNT", "0"},
}

// openLibrary loads and initializes MPI on the calling thread.
func openLibrary(launch Launch) (library, error) {
	for _, setting := range safeEnvironment {
		if _, set := os.LookupEnv(setting[0]); !set {
			_ = os.Setenv(setting[0], setting[1])
		}
	}
	var firstErr error
	for _, name := range launch.Libraries {
		// Open MPI's plug-ins look its symbols up globally.
		handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_GLOBAL)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		lib := &systemLibrary{}
		lib.pinner.Pin(lib)
		if err := lib.bind(handle, name); err != nil {
			lib.pinner.Unpin()
			return nil, fmt.Errorf("%s is not an MPI library that gradus knows: %w; set %s to the library of %s", name, err, LibraryVariable, launch.Package)
		}
		if err := lib.initialize(); err != nil {
			lib.pinner.Unpin()
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return lib, nil
	}
	return nil, fmt.Errorf("started by %s, but no MPI library loads (%w); install %s, or set %s to the library's path",
		launch.Launcher, firstErr, launch.Package, LibraryVariable)
}

var mpichFamily = regexp.MustCompile(`MPICH|MVAPICH|Intel`)

func (l *systemLibrary) bind(handle uintptr, path string) error {
	var missing error
	find := func(name string) uintptr {
		address, err := purego.Dlsym(handle, name)
		if err != nil && missing == nil {
			missing = fmt.Errorf("it has no %s", name)
		}
		return address
	}
	named := func(name string) function { return function{name, find(name)} }
	l.initThread, l.finalizeAll, l.version = named("MPI_Init_thread"), named("MPI_Finalize"), named("MPI_Get_library_version")
	l.commRank, l.commSize, l.setErrhandler = named("MPI_Comm_rank"), named("MPI_Comm_size"), named("MPI_Comm_set_errhandler")
	l.isend, l.irecv, l.testRequest = named("MPI_Isend"), named("MPI_Irecv"), named("MPI_Test")
	l.getCount, l.errorClass, l.errorString = named("MPI_Get_count"), named("MPI_Error_class"), named("MPI_Error_string")
	l.getAttr, l.usleep = named("MPI_Comm_get_attr"), named("usleep")
	if missing != nil {
		return missing
	}
	l.invoke(l.version, address(&l.text), address(&l.number))
	description := l.firstLine()
	if _, err := purego.Dlsym(handle, "MPI_Session_init"); err == nil && mpichFamily.MatchString(description) {
		l.unload = handle
	}
	// MPICH's libmpi_abi calls itself MPICH too, so this is asked first.
	switch version := l.standardVersion(handle); {
	case version == 1:
		l.abi = abi{0x101, 0x247, 0x143, -1, 15, 501, 1024}
		return nil
	case version > 1, strings.HasPrefix(filepath.Base(path), "libmpi_abi"):
		return errors.New("it has a draft or a later version of MPI's standard ABI")
	}
	if world, err := purego.Dlsym(handle, "ompi_mpi_comm_world"); err == nil {
		l.abi = abi{world, find("ompi_mpi_byte"), find("ompi_mpi_errors_return"), -1, 15, 0, 1}
		return missing
	}
	if !mpichFamily.MatchString(description) {
		return fmt.Errorf("it calls itself %q", description)
	}
	l.abi = abi{0x44000000, 0x4c00010d, 0x54000001, -2, 14, 0x64400001, 1}
	return nil
}

// standardVersion returns the version of the standard ABI that the library has, or less than 1 for an ABI of its own.
func (l *systemLibrary) standardVersion(handle uintptr) int32 {
	getVersion, err := purego.Dlsym(handle, "MPI_Abi_get_version")
	if err != nil || l.invoke(function{address: getVersion}, address(&l.number), address(&l.status)) != 0 {
		return 0
	}
	return l.number
}

func (l *systemLibrary) initialize() error {
	if err := l.call(l.initThread, 0, 0, uintptr(l.threadFunneled), address(&l.number)); err != nil {
		return err
	}
	if l.number < l.threadFunneled {
		return fmt.Errorf("it was built without thread support; set %s to one that has it", LibraryVariable)
	}
	if err := l.call(l.setErrhandler, l.commWorld, l.errorsReturn); err != nil {
		return err
	}
	if err := l.call(l.getAttr, l.commWorld, l.tagBoundKey, address(&l.tagBound), address(&l.number)); err != nil {
		return err
	}
	if err := l.call(l.commRank, l.commWorld, address(&l.number)); err != nil {
		return err
	}
	l.rank = int(l.number)
	err := l.call(l.commSize, l.commWorld, address(&l.number))
	l.size = int(l.number)
	return err
}

// address is only for pinned memory.
func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

func (l *systemLibrary) invoke(f function, args ...uintptr) int32 {
	result, _, _ := purego.SyscallN(f.address, l.args[:copy(l.args[:], args)]...)
	return int32(result)
}

func (l *systemLibrary) call(f function, args ...uintptr) error {
	code := l.invoke(f, args...)
	if code == 0 {
		return nil
	}
	l.invoke(l.errorClass, uintptr(code), address(&l.number))
	if l.number == l.truncateClass {
		return errTruncated
	}
	clear(l.text[:])
	l.invoke(l.errorString, uintptr(code), address(&l.text), address(&l.number))
	return fmt.Errorf("%s failed: %s", f.name, l.firstLine())
}

func (l *systemLibrary) firstLine() string {
	line, _, _ := strings.Cut(unix.ByteSliceToString(l.text[:]), "\n")
	return strings.TrimSuffix(line, ", error stack:")
}

func (l *systemLibrary) world() (rank, size int) { return l.rank, l.size }

func (l *systemLibrary) maxTag() int {
	if l.tagBound == nil {
		return standardMaxTag
	}
	return int(*l.tagBound)
}

func (l *systemLibrary) send(r *request, tag int) error { return l.start(l.isend, r, r.peer, tag) }

func (l *systemLibrary) receive(r *request, tag int) error {
	if r.peer == anyPeer {
		return l.start(l.irecv, r, l.anySource, tag)
	}
	return l.start(l.irecv, r, r.peer, tag)
}

func (l *systemLibrary) start(f function, r *request, peer, tag int) error {
	err := l.call(f, address(unsafe.SliceData(r.data)), uintptr(len(r.data)), l.byteType, uintptr(peer), uintptr(tag),
		l.commWorld, address(&l.handle))
	r.handle = l.handle
	return err
}

func (l *systemLibrary) test(r *request) (done bool, length int, err error) {
	l.handle = r.handle
	if err := l.call(l.testRequest, address(&l.handle), address(&l.number), address(&l.status)); err != nil || l.number == 0 {
		return false, 0, err
	}
	if !r.incoming {
		return true, 0, nil
	}
	err = l.call(l.getCount, address(&l.status), l.byteType, address(&l.number))
	return true, int(l.number), err
}

func (l *systemLibrary) pause(d time.Duration) { l.invoke(l.usleep, uintptr(d.Microseconds())) }

// Since it has had sessions, MPICH may leave its goodbye to the launcher to an atexit handler, which Go never runs. The
// launcher would take the first rank's exit for a crash, and kill the others. Unloading the library runs its handlers.
func (l *systemLibrary) finalize() error {
	if err := l.call(l.finalizeAll); err != nil || l.unload == 0 {
		return err
	}
	return purego.Dlclose(l.unload)
}

func (l *systemLibrary) park(state any) {
	for {
		time.Sleep(1 << 62)
		runtime.KeepAlive(state)
	}
}
