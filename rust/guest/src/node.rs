//! The device through virtio-accel's Linux driver, which needs no root.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

use virtio_accel_proto::WireConfig;
use zerocopy::{FromBytes, IntoBytes};

use crate::transport::{filled, room_in};
use crate::{Error, Result, Transport};

const INFO: u32 = 0x8020_b701;
const EXCHANGE: u32 = 0xc020_b700;
const DRIVER_VERSION: u32 = 1;
/// The longest wait for an answer that the driver allows.
const ANSWER_MILLISECONDS: u32 = 60_000;

/// The argument of both calls. In an exchange the request follows it, and the response then takes that place.
type Header = [u32; 8];
const HEADER_BYTES: usize = size_of::<Header>();

pub fn find() -> Vec<String> {
    let is_node = |name: &String| name.strip_prefix("virtio-accel").is_some_and(|n| n.parse::<u32>().is_ok());
    let names = fs::read_dir("/dev").into_iter().flatten().flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok()).filter(is_node);
    let mut paths: Vec<_> = names.map(|name| format!("/dev/{name}")).collect();
    paths.sort();
    paths
}

/// The driver gives it to one process at a time, and resets the device when it is closed.
pub struct Node {
    file: File,
    config: WireConfig,
    argument: Vec<u8>,
}

/// Gives the header as the driver leaves it. `argument` grows to hold all that `header` names.
fn call(file: &File, command: u32, header: Header, argument: &mut Vec<u8>) -> io::Result<Header> {
    let [request_bytes, response_bytes, ..] = header;
    argument.resize(argument.len().max(HEADER_BYTES + request_bytes.max(response_bytes) as usize), 0);
    argument[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    // SAFETY: both commands reach only the header, and as many bytes after it as its first two fields give.
    if unsafe { libc::ioctl(file.as_raw_fd(), command as libc::Ioctl, argument.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(Header::read_from_prefix(argument).expect("it starts with a header").0)
}

impl Node {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path).map_err(|cause| match cause.kind() {
            ErrorKind::ResourceBusy => Error::new(format!("another process has {path:?} open")),
            _ => Error::file("open", path, cause),
        })?;
        let mut argument = Vec::new();
        let [version, request_bytes, response_bytes, major, minor, ..] =
            call(&file, INFO, Header::default(), &mut argument)
                .map_err(|cause| Error::new(format!("{path:?} is not a virtio-accel device: {cause}")))?;
        if version != DRIVER_VERSION {
            return Err(Error::new(format!(
                "the driver of {path:?} has interface {version}, and only {DRIVER_VERSION} is known"
            )));
        }
        let config = WireConfig {
            protocol_major: (major as u16).into(),
            protocol_minor: (minor as u16).into(),
            // The driver keeps the queue to itself, so these are the least that are valid.
            command_queue_count: 1.into(),
            max_chain_descriptors: 2.into(),
            max_request_bytes: request_bytes.into(),
            max_response_bytes: response_bytes.into(),
        };
        Ok(Self { file, config, argument })
    }
}

impl Transport for Node {
    fn config(&self) -> WireConfig {
        self.config
    }

    fn exchange(&mut self, request: &[&[u8]], response: &mut [&mut [u8]]) -> Result<usize> {
        self.argument.truncate(HEADER_BYTES);
        request.iter().for_each(|part| self.argument.extend_from_slice(part));
        let [request_bytes, room] =
            [self.argument.len() - HEADER_BYTES, room_in(response)].map(|bytes| bytes as u32);
        let header = [request_bytes, room, ANSWER_MILLISECONDS, 0, 0, 0, 0, 0];
        let [_, used, ..] = call(&self.file, EXCHANGE, header, &mut self.argument).map_err(|cause| {
            Error::new(match cause.raw_os_error() {
                Some(libc::ETIMEDOUT) => format!(
                    "the host gave no answer in {} s, after which the guest's driver resets the device",
                    ANSWER_MILLISECONDS / 1000
                ),
                Some(libc::ENODEV) => "the device was reset or removed; open it again".into(),
                _ => format!("the guest's driver failed a request: {cause}"),
            })
        })?;
        let used = used.min(room) as usize;
        for (at, piece) in filled(response, used) {
            piece.copy_from_slice(&self.argument[HEADER_BYTES + at..][..piece.len()]);
        }
        Ok(used)
    }
}
