//! What the daemon asks of its own process, and all of its `unsafe`.

use std::ffi::OsStr;
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{env, fs, io, mem};

/// Makes files with `mode` from the start, so that nobody can open one before its permissions are set. No
/// other thread may be making files.
pub fn with_file_mode<T>(mode: u32, make: impl FnOnce() -> T) -> T {
    // SAFETY: umask takes a number and cannot fail.
    let set_mask = |mask| unsafe { libc::umask(mask) };
    let previous = set_mask(!mode & 0o777);
    let made = make();
    set_mask(previous);
    made
}

/// A library that was preloaded may have started another.
pub fn check_one_thread() -> io::Result<()> {
    match fs::read_dir("/proc/self/task")?.count() {
        1 => Ok(()),
        _ => Err(io::Error::other("a thread is running already, which the sandbox would not bind")),
    }
}

/// The process must have one thread.
pub fn set_variable(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: no other thread can be reading the environment.
    unsafe { env::set_var(name, value) };
}

/// Dropping it waits for its end.
pub struct Child(libc::pid_t);

impl Child {
    pub fn wait(self) -> io::Result<ExitStatus> {
        mem::ManuallyDrop::new(self).reap()
    }

    fn reap(&self) -> io::Result<ExitStatus> {
        let mut status = 0;
        // SAFETY: it writes one integer. The daemon's signal handlers restart it.
        match unsafe { libc::waitpid(self.0, &mut status, 0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(ExitStatus::from_raw(status)),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.reap();
    }
}

/// Gives none in the child, which must finish with `end_child`. The process must have one thread.
pub fn fork() -> io::Result<Option<Child>> {
    // SAFETY: with one thread, the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        id => Ok(Some(Child(id))),
    }
}

/// With none of the clearing up that is the parent's to do.
pub fn end_child(has_succeeded: bool) -> ! {
    // SAFETY: it takes a number, and does not return.
    unsafe { libc::_exit((!has_succeeded).into()) }
}

/// Gives the system what a compiler or a guest's objects have left free in the heap.
pub fn trim_heap() {
    // SAFETY: it frees only memory that nothing uses.
    unsafe { libc::malloc_trim(0) };
}

/// What is resident and is neither a file nor the guest's memory.
pub fn private_bytes() -> io::Result<u64> {
    let text = fs::read_to_string("/proc/self/statm")?;
    let pages: Vec<u64> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let [_, resident, shared, ..] = pages[..] else { return Err(io::ErrorKind::InvalidData.into()) };
    // SAFETY: sysconf takes a number, and every system knows this one.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    Ok(resident.saturating_sub(shared) * page_bytes)
}

/// Sleeps until one of `sources` can be read or has closed, and says which. After a signal or the timeout,
/// none may have.
pub fn wait_to_read<const N: usize>(
    sources: [Option<RawFd>; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut polled =
        sources.map(|source| libc::pollfd { fd: source.unwrap_or(-1), events: libc::POLLIN, revents: 0 });
    let milliseconds = timeout.map_or(-1, |timeout| timeout.as_millis() as i32);
    // SAFETY: the pointer and the count are those of one array.
    if unsafe { libc::poll(polled.as_mut_ptr(), N as libc::nfds_t, milliseconds) } < 0 {
        let cause = io::Error::last_os_error();
        if cause.kind() != io::ErrorKind::Interrupted {
            return Err(cause);
        }
    }
    Ok(polled.map(|source| source.revents != 0))
}
