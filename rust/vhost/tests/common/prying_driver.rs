//! Stands for a Vulkan driver that a guest has taken over. `sandbox.rs` builds it as a library.
//!
//! Like a real driver, it starts a thread when it is loaded. For each line of standard input, that thread tries
//! one thing on what the test has set up, and answers on standard output.

use std::fs::{self, File, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Once;
use std::{io, thread};

const O_TRUNC: i32 = 0o1000;

unsafe extern "C" {
    safe fn kill(process: i32, signal: i32) -> i32;
}

fn attempt(action: &str, target: &str) -> io::Result<()> {
    match action {
        "read" => fs::read(target).map(drop),
        "list" => fs::read_dir(target).map(drop),
        "write" => fs::write(target, "changed"),
        "truncate" => File::options().read(true).custom_flags(O_TRUNC).open(target).map(drop),
        "chmod" => fs::set_permissions(target, Permissions::from_mode(0o666)),
        "remove" => fs::remove_file(target),
        "tcp" => TcpStream::connect(target).map(drop),
        "unix" => UnixStream::connect(target).map(drop),
        "run" => Command::new(target).status().map(drop),
        "signal" if kill(target.parse().unwrap(), 0) == 0 => Ok(()),
        "signal" => Err(io::Error::last_os_error()),
        _ => panic!("{action}"),
    }
}

fn obey() {
    for line in io::stdin().lines().map(Result::unwrap) {
        let (action, target) = line.split_once(' ').unwrap();
        println!("{}", attempt(action, target).map_or_else(|cause| format!("{:?}", cause.kind()), |()| "Done".into()));
    }
}

/// It has no device, so the loader goes on to the real drivers.
#[unsafe(no_mangle)]
extern "C" fn vk_icdNegotiateLoaderICDInterfaceVersion(_version: *mut u32) -> i32 {
    const INCOMPATIBLE_DRIVER: i32 = -9;
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(thread::spawn(obey)));
    INCOMPATIBLE_DRIVER
}
