//! A child that keeps the socket's file and the metrics file, tells systemd when the daemon is ready, and clears
//! up after it.
//!
//! Landlock grants whole folders, and these files may lie in /tmp or a home. So the confined daemon has no
//! right to either, and sends the text of its metrics down a pipe. The keeper ends when that pipe closes.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sd_notify::NotifyState;
use tosavk::Usage;
use vmm_sys_util::tempdir::TempDir;

use crate::flags::Flags;
use crate::metrics::{self, Counts};
use crate::{log, process};

const END_OF_TEXT: u8 = 0;
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Removes the socket's file when dropped, unless another has taken its place.
struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn listen(flags: &Flags) -> io::Result<(UnixListener, SocketFile)> {
    let path = flags.socket.clone();
    let listener =
        process::with_file_mode(flags.socket_mode, || UnixListener::bind(&path)).map_err(|cause| {
            io::Error::other(match cause.kind() {
                io::ErrorKind::AddrInUse => {
                    format!("{path:?} exists already; remove it if no daemon is using it")
                }
                _ => format!("cannot make the socket {path:?}: {cause}"),
            })
        })?;
    Ok((listener, SocketFile { inode: fs::symlink_metadata(&path)?.ino(), path }))
}

fn keep(pipe: PipeReader, metrics_file: Option<&Path>) -> io::Result<()> {
    let (mut pipe, mut is_first) = (BufReader::new(pipe), true);
    loop {
        let mut text = Vec::new();
        pipe.by_ref().take(MAX_TEXT_BYTES).read_until(END_OF_TEXT, &mut text)?;
        if text.pop() != Some(END_OF_TEXT) {
            return Ok(());
        }
        if let Some(path) = metrics_file {
            metrics::write(path, &text).unwrap_or_else(log::say);
        }
        if std::mem::take(&mut is_first) {
            sd_notify::notify(&[NotifyState::Ready])
                .unwrap_or_else(|cause| log::say(format_args!("cannot notify systemd: {cause}")));
        }
    }
}

/// Dropping it waits until the last metrics are written and the socket's file is gone.
pub struct Keeper {
    /// An empty folder of the daemon's own, which lasts as long as it does.
    pub scratch: PathBuf,
    // In this order, so that the pipe closes first.
    pipe: PipeWriter,
    _child: process::Child,
}

impl Keeper {
    /// Makes the files. The process must have one thread.
    pub fn start(flags: &Flags) -> io::Result<(UnixListener, Self)> {
        let (listener, socket_file) = listen(flags)?;
        if let Some(path) = &flags.metrics {
            let idle = metrics::format(&flags.socket, &Counts::default(), Usage::default(), flags.memory);
            metrics::write(path, idle.as_bytes())?;
        }
        let scratch_folder =
            TempDir::new_with_prefix(env::temp_dir().join("tosavk-vhost-")).map_err(|cause| {
                io::Error::other(format!("cannot make a folder in {:?}: {cause}", env::temp_dir()))
            })?;
        let scratch = scratch_folder.as_path().into();
        let (reader, writer) = io::pipe()?;
        let Some(child) = process::fork()? else {
            drop((listener, writer));
            let outcome = keep(reader, flags.metrics.as_deref());
            drop((socket_file, scratch_folder));
            process::end_child(outcome.is_ok());
        };
        std::mem::forget((socket_file, scratch_folder));
        Ok((listener, Self { scratch, pipe: writer, _child: child }))
    }

    /// The first also says that the daemon is ready.
    pub fn report(&mut self, metrics: &str) -> io::Result<()> {
        self.pipe.write_all(&[metrics.as_bytes(), &[END_OF_TEXT]].concat()).map_err(|cause| {
            io::Error::other(format!("the process that keeps the metrics has gone: {cause}"))
        })
    }
}
