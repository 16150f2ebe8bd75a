//! Confines the daemon, so that a flaw in it or in the driver gives a guest little more than the GPU.
//!
//! Capabilities and Landlock bind only the thread that asks and those that it starts later. So all of this
//! comes while there is one thread, before the driver is opened.

mod calls;
mod driver_files;
mod files;

use std::io;
use std::path::{self, Path};

use caps::CapSet;

use crate::flags::{Flags, Sandbox};
use crate::{log, process};

fn drop_capabilities() -> io::Result<()> {
    // The ambient set follows. The bounding set only limits what a program gains, and none can be started.
    [CapSet::Effective, CapSet::Permitted, CapSet::Inheritable]
        .into_iter()
        .try_for_each(|set| caps::clear(None, set).map_err(io::Error::other))
}

/// A driver keeps its cache and its temporary files where guests would share them with each other and the user.
fn move_drivers_folders(flags: &Flags, scratch: &Path) -> io::Result<()> {
    process::set_variable("XDG_RUNTIME_DIR", path::absolute(scratch)?);
    match &flags.cache {
        Some(folder) => process::set_variable("XDG_CACHE_HOME", path::absolute(folder)?),
        None => {
            process::set_variable("MESA_SHADER_CACHE_DISABLE", "true");
            process::set_variable("__GL_SHADER_DISK_CACHE", "0");
        }
    }
    Ok(())
}

pub fn confine(flags: &Flags, scratch: &Path) -> io::Result<()> {
    if flags.sandbox == Sandbox::Off {
        return Ok(());
    }
    let excuse = |part: &str, outcome: io::Result<()>| match outcome {
        Err(cause) if flags.sandbox == Sandbox::Required => Err(io::Error::other(format!(
            "this kernel cannot confine the daemon with {part}: {cause}; `--sandbox best-effort` goes on without"
        ))),
        Err(cause) => {
            log::say(format_args!("running without {part}: {cause}"));
            Ok(())
        }
        Ok(()) => Ok(()),
    };
    process::check_one_thread()?;
    move_drivers_folders(flags, scratch)?;
    let grants = files::Grants::find(flags, scratch)?;
    drop_capabilities()?;
    // Each of these also forbids new privileges.
    excuse("Landlock (Linux 5.19)", grants.enforce().map_err(io::Error::other))?;
    excuse("seccomp", calls::enforce().map_err(io::Error::other))
}
