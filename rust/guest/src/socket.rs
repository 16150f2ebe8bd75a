//! A daemon's device through its vhost-user socket, with this process in place of both monitor and guest.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use vhost::vhost_user::message::{VhostUserConfigFlags, VhostUserHeaderFlag};
use vhost::vhost_user::{Frontend, VhostUserFrontend};
use vhost::{VhostBackend, VhostUserMemoryRegionInfo, VringConfigData};
use virtio_accel_proto::WireConfig;
use vm_memory::{FileOffset, MmapRegion};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};
use zerocopy::FromBytes;

use crate::{Error, Result, Ring, Transport};

// Where the ring's memory lies for the guest and for the monitor. Any two addresses will do.
const GUEST_ADDRESS: u64 = 1 << 32;
const MONITOR_ADDRESS: u64 = 1 << 44;

impl From<vhost::Error> for Error {
    fn from(cause: vhost::Error) -> Self {
        Self::new(format!("the daemon does not serve vhost-user: {cause}"))
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::new(format!("cannot share a ring with the daemon: {cause}"))
    }
}

fn new_memory() -> io::Result<File> {
    // SAFETY: the name is a C string, and nothing else owns the descriptor that is returned.
    let file = match unsafe { libc::memfd_create(c"tosavk ring".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.set_len(Ring::BYTES as u64)?;
    Ok(file)
}

fn is_connected(frontend: &Frontend) -> bool {
    // Asking for no event still reports a hangup.
    let mut socket = libc::pollfd { fd: frontend.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: it is given one entry, which outlives the call.
    unsafe { libc::poll(&mut socket, 1, 0) != 1 }
}

/// The monitor's side of the connection. The daemon ends once this and its links are dropped.
#[allow(missing_docs)]
pub struct Monitor {
    pub frontend: Frontend,
    pub kick: EventFd,
    pub call: EventFd,
    pub error: EventFd,
    /// The guest's memory, which each `boot` replaces.
    pub memory: File,
    pub ring_size: u16,
}

impl Monitor {
    /// Agrees to all that the daemon offers.
    pub fn connect(path: &Path) -> Result<Self> {
        let stream = std::os::unix::net::UnixStream::connect(path);
        let mut frontend =
            Frontend::from_stream(stream.map_err(|cause| Error::file("reach", path, cause))?, 1);
        frontend.set_owner()?;
        frontend.set_features(frontend.get_features()?)?;
        let features = frontend.get_protocol_features()?;
        frontend.set_protocol_features(features)?;
        frontend.set_hdr_flags(VhostUserHeaderFlag::NEED_REPLY);
        let signal = || EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC);
        let (kick, call, error) = (signal()?, signal()?, signal()?);
        frontend.set_vring_call(0, &call)?;
        frontend.set_vring_err(0, &error)?;
        Ok(Self { frontend, kick, call, error, memory: new_memory()?, ring_size: Ring::SIZE })
    }

    /// Starts a ring from its beginning, in new memory.
    pub fn boot(&mut self) -> Result<Link> {
        const CONFIG_BYTES: usize = size_of::<WireConfig>();
        self.memory = new_memory()?;
        let mapping = MmapRegion::from_file(FileOffset::new(self.memory.try_clone()?, 0), Ring::BYTES);
        let ring = Ring::new(mapping.map_err(io::Error::other)?, GUEST_ADDRESS)?;
        self.resume(0)?;
        let flags = VhostUserConfigFlags::empty();
        let (_, config) = self.frontend.get_config(0, CONFIG_BYTES as u32, flags, &[0; CONFIG_BYTES])?;
        let config = WireConfig::read_from_bytes(&config)
            .map_err(|_| Error::new("the device has no configuration"))?;
        Ok(Link {
            config: Ring::limit(config),
            ring,
            kick: self.kick.try_clone()?,
            frontend: self.frontend.clone(),
        })
    }

    /// Starts the ring at `base`.
    pub fn resume(&mut self, base: u16) -> Result<()> {
        let region = VhostUserMemoryRegionInfo {
            guest_phys_addr: GUEST_ADDRESS,
            memory_size: Ring::BYTES as u64,
            userspace_addr: MONITOR_ADDRESS,
            mmap_offset: 0,
            mmap_handle: self.memory.as_raw_fd(),
        };
        let places = VringConfigData {
            queue_max_size: self.ring_size,
            queue_size: self.ring_size,
            desc_table_addr: MONITOR_ADDRESS + Ring::DESCRIPTORS as u64,
            avail_ring_addr: MONITOR_ADDRESS + Ring::AVAILABLE as u64,
            used_ring_addr: MONITOR_ADDRESS + Ring::USED as u64,
            ..Default::default()
        };
        self.frontend.set_mem_table(&[region])?;
        self.frontend.set_vring_num(0, self.ring_size)?;
        self.frontend.set_vring_base(0, base)?;
        self.frontend.set_vring_addr(0, &places)?;
        self.frontend.set_vring_kick(0, &self.kick)?;
        Ok(self.frontend.set_vring_enable(0, true)?)
    }
}

/// The guest's side.
pub struct Link {
    config: WireConfig,
    ring: Ring,
    kick: EventFd,
    frontend: Frontend,
}

impl Transport for Link {
    fn config(&self) -> WireConfig {
        self.config
    }

    fn exchange(&mut self, request: &[&[u8]], response: &mut [&mut [u8]]) -> Result<usize> {
        self.ring.exchange(request, response, || Ok(self.kick.write(1)?), || is_connected(&self.frontend))
    }
}
