//! The system calls that the confined daemon may make. None makes or connects a socket, starts a process or a
//! program, reaches another process, or changes a file's owner or mode.

use std::collections::BTreeMap;

use libc::*;
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{BpfProgram, Error, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

#[rustfmt::skip]
const WITH_ANY_ARGUMENTS: &[c_long] = &[
    // Memory, which a software driver also runs code from.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_memfd_create,
    // Descriptors that it has.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_close, SYS_dup,
    SYS_fstat, SYS_fstatfs, SYS_getdents64, SYS_flock, SYS_ftruncate, SYS_fallocate, SYS_fsync,
    SYS_accept4, SYS_recvmsg, SYS_sendmsg, SYS_sendto,
    // Paths. Landlock governs those that make or remove a name.
    SYS_newfstatat, SYS_statx, SYS_statfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getcwd,
    SYS_utimensat, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_renameat,
    // Waiting.
    SYS_futex, SYS_ppoll, SYS_eventfd2, SYS_pipe2, SYS_nanosleep, SYS_clock_nanosleep, SYS_sched_yield,
    SYS_wait4, SYS_restart_syscall,
    // Threads and signals.
    SYS_set_robust_list, SYS_rseq, SYS_exit, SYS_exit_group, SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigreturn, SYS_sigaltstack,
    // Facts about itself and the machine.
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrusage, SYS_getcpu,
    SYS_sched_getaffinity, SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_uname, SYS_sysinfo,
    SYS_getrandom, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday,
];

/// The C library still uses these where they exist.
#[cfg(target_arch = "x86_64")]
const OLDER_FORMS: &[c_long] =
    &[SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_poll];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_FORMS: &[c_long] = &[];

/// The types of `ioctl`: DRM's, with its buffers and fences, and NVIDIA's two. A terminal's is not among them.
const DEVICE_CALLS: [u8; 5] = [b'd', b'b', b'>', b'F', b'm'];
/// Not `F_SETOWN`, by which a descriptor signals another process.
const DESCRIPTOR_COMMANDS: [c_int; 9] =
    [F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_SETLK, F_SETLKW, F_ADD_SEALS, F_GET_SEALS];

/// An argument's index, a mask, and the value that it must have under the mask.
type Pattern = (u8, c_int, c_int);
const WHOLE: c_int = !0;

fn with_some_arguments() -> [(c_long, Vec<Pattern>); 6] {
    // Before Linux 6.2, Landlock lets a file that is opened only to be read be truncated.
    let opens = [(2, O_TRUNC, 0), (2, O_ACCMODE, O_WRONLY), (2, O_ACCMODE, O_RDWR)];
    [
        (SYS_openat, opens.into()),
        (SYS_ioctl, DEVICE_CALLS.map(|kind| (1, 0xff00, c_int::from(kind) << 8)).into()),
        (SYS_fcntl, DESCRIPTOR_COMMANDS.map(|command| (1, WHOLE, command)).into()),
        (SYS_clone, vec![(0, CLONE_THREAD, CLONE_THREAD)]),
        (SYS_tgkill, vec![(0, WHOLE, std::process::id() as c_int)]),
        (SYS_prctl, vec![(0, WHOLE, PR_SET_NAME), (0, WHOLE, PR_GET_NAME)]),
    ]
}

pub fn enforce() -> Result<(), Error> {
    let mut rules =
        BTreeMap::from_iter(WITH_ANY_ARGUMENTS.iter().chain(OLDER_FORMS).map(|&call| (call, vec![])));
    for (call, patterns) in with_some_arguments() {
        let rule = |(index, mask, value): Pattern| {
            let [mask, value] = [mask, value].map(|bits| u64::from(bits as u32));
            SeccompRule::new(vec![SeccompCondition::new(index, Dword, MaskedEq(mask), value)?])
        };
        rules.insert(call, patterns.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    // Limits may be read, with no new value.
    rules.insert(SYS_prlimit64, vec![SeccompRule::new(vec![SeccompCondition::new(2, Qword, Eq, 0)?])?]);

    // On this error, libraries go back to an older call, as from `clone3`, whose flags no filter can read.
    let refusal = SeccompAction::Errno(ENOSYS as u32);
    let filter =
        SeccompFilter::new(rules, refusal, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
