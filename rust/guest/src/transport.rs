//! The ways to a device, and the choice among them.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use virtio_accel_proto::WireConfig;

use crate::node::{self, Node};
use crate::pci::{self, Pci};
use crate::socket::Monitor;
use crate::{Error, Result};

/// A way to a virtio-accel device.
pub trait Transport: Send {
    /// The device's configuration, with frames no larger than this transport carries.
    fn config(&self) -> WireConfig;

    /// Sends the parts of `request` as one frame, and waits for the answer. That fills the parts of
    /// `response` in turn, and this gives its length.
    fn exchange(&mut self, request: &[&[u8]], response: &mut [&mut [u8]]) -> Result<usize>;
}

/// How long a response may be.
pub(crate) fn room_in(response: &[&mut [u8]]) -> usize {
    response.iter().map(|part| part.len()).sum()
}

/// Each piece of `response` that a frame of `bytes` fills, with its offset in the frame.
pub(crate) fn filled<'a>(
    response: &'a mut [&mut [u8]],
    bytes: usize,
) -> impl Iterator<Item = (usize, &'a mut [u8])> {
    response.iter_mut().scan(0, move |done: &mut usize, part| {
        let (start, length) = (*done, part.len().min(bytes - *done));
        *done += length;
        Some((start, &mut part[..length]))
    })
}

/// The names of the nodes of virtio-accel's Linux driver, and then the addresses of the PCI devices that have
/// one of its IDs and no kernel driver. It opens none of them.
pub fn find() -> Vec<String> {
    [node::find(), pci::find()].concat()
}

/// Opens and resets the device with this name, which may also be a daemon's socket, or else the first of
/// [`find`] that opens.
pub fn open(name: Option<&str>) -> Result<Box<dyn Transport>> {
    let mut causes = Vec::new();
    for name in name.map_or_else(find, |name| vec![name.into()]) {
        match open_named(&name) {
            Ok(transport) => return Ok(transport),
            Err(cause) => causes.push(cause.to_string()),
        }
    }
    if causes.is_empty() {
        return Err(Error::new(
            "found no virtio-accel device: no /dev/virtio-accelN, and no PCI device with its ID that is free \
             of a kernel driver",
        ));
    }
    Err(Error::new(causes.join("; ")))
}

fn open_named(name: &str) -> Result<Box<dyn Transport>> {
    let path = Path::new(name);
    Ok(if path.metadata().is_ok_and(|file| file.file_type().is_socket()) {
        Box::new(Monitor::connect(path)?.boot()?)
    } else if name.contains(':') && !name.contains('/') {
        Box::new(Pci::open(name)?)
    } else {
        Box::new(Node::open(path)?)
    })
}
