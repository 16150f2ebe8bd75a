//! The device as the monitor sees it: the messages of vhost-user, and the life of its one ring.
//!
//! The monitor is trusted, but passes on what the guest chose for its ring. So a bad ring never fails a
//! message: it is found when the ring starts, and left alone until the next start.
//!
//! Most releases of QEMU pass on no reset. They stop the ring as for a pause, and later give it a base of zero,
//! where after a pause they hand back the base that the stop reported. So a ring that has served a request
//! never reports zero, and any base but the reported one is a reset. The guest has no say in this.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use vhost::VhostUserMemoryRegionBase;
use vhost::vhost_user::message::{
    VhostTransferStateDirection, VhostTransferStatePhase, VhostUserConfigFlags, VhostUserInflight,
    VhostUserLog, VhostUserMemoryRegion, VhostUserShMemConfig, VhostUserSharedMsg,
    VhostUserSingleMemoryRegion, VhostUserVringAddrFlags, VhostUserVringState,
};
use vhost::vhost_user::{
    Error, GpuBackend, Result, VhostUserBackendReqHandlerMut, VhostUserProtocolFeatures,
    VhostUserVirtioFeatures,
};
use vm_memory::{GuestAddress, GuestMemoryMmap, GuestRegionMmap};
use zerocopy::IntoBytes;

use crate::engine::{CONFIG, Engine};
use crate::ring::{Layout, Ring, Step};

const VERSION_1: u64 = 1 << 32;
const PROTOCOL_FEATURES: u64 = VhostUserVirtioFeatures::PROTOCOL_FEATURES.bits();

/// Reported in place of an index that has wrapped to zero.
const WRAPPED_BASE: u16 = u16::MAX;

/// A run is several requests in a row. Looking for the next saves each a kick and a wake-up.
const POLL_TIME: Duration = Duration::from_micros(200);
/// How long a busy guest may keep the monitor and signals waiting, apart from one request.
const TURN_TIME: Duration = Duration::from_millis(2);

pub struct Control {
    pub engine: Engine,
    features: u64,
    memory: GuestMemoryMmap,
    regions: Vec<VhostUserMemoryRegion>,

    layout: Layout,
    base: u16,
    /// Set from the ring's stop to its next start.
    reported_base: Option<u16>,
    /// Since the last reset.
    has_served: bool,
    enabled: bool,
    /// None while the ring is stopped or broken.
    ring: Option<Ring>,
    kick: Option<File>,
    call: Option<File>,
    error: Option<File>,
}

fn signal(event: &Option<File>) {
    // It fails only if the monitor has not yet read an earlier one.
    _ = event.as_ref().map(|mut file| file.write(&1u64.to_ne_bytes()));
}

fn only_queue(index: impl Into<u32>) -> Result<()> {
    if index.into() == 0 { Ok(()) } else { Err(Error::InvalidOperation("the device has one queue")) }
}

fn not_offered<T>() -> Result<T> {
    Err(Error::InvalidOperation("the device does not offer that feature"))
}

impl Control {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            features: 0,
            memory: GuestMemoryMmap::new(),
            regions: Vec::new(),
            layout: Layout::default(),
            base: 0,
            reported_base: None,
            has_served: false,
            enabled: false,
            ring: None,
            kick: None,
            call: None,
            error: None,
        }
    }

    pub fn kick(&self) -> Option<RawFd> {
        self.kick.as_ref().map(File::as_raw_fd)
    }

    /// Only when it can be read.
    pub fn take_kick(&self) {
        _ = self.kick.as_ref().map(|mut kick| kick.read(&mut [0; 8]));
    }

    pub fn is_paused(&self) -> bool {
        self.reported_base.is_some()
    }

    /// Serves the ring for one turn. True if more is waiting.
    pub fn serve(&mut self) -> bool {
        self.serve_turn().unwrap_or_else(|cause| {
            self.give_up(cause);
            false
        })
    }

    fn serve_turn(&mut self) -> std::result::Result<bool, virtio_queue::Error> {
        let is_enabled = self.enabled || self.features & PROTOCOL_FEATURES == 0;
        let Some(ring) = self.ring.as_mut().filter(|_| is_enabled) else { return Ok(false) };
        ring.begin_polling(&self.memory)?;
        let (start, mut last_answer) = (Instant::now(), None::<Instant>);
        while start.elapsed() < TURN_TIME {
            let step = ring.step(&self.memory, &mut self.engine);
            // A request may take effect and then break the ring.
            self.has_served |= !matches!(step, Ok(Step::Empty));
            match step? {
                Step::Answered => {
                    if ring.wants_interrupt(&self.memory)? {
                        signal(&self.call);
                    }
                    last_answer = Some(Instant::now());
                }
                Step::Empty if last_answer.is_some_and(|time| time.elapsed() < POLL_TIME) => {
                    std::hint::spin_loop()
                }
                Step::Empty | Step::Postponed => break,
            }
        }
        ring.end_polling(&self.memory)
    }

    fn give_up(&mut self, cause: virtio_queue::Error) {
        self.engine.refuse_malformed("the ring, until the device is reset", cause);
        self.stop_ring();
        signal(&self.error);
    }

    fn stop_ring(&mut self) {
        if let Some(ring) = self.ring.take() {
            self.base = ring.next_available();
        }
    }

    /// From the monitor's own address. One outside the guest's memory stays outside.
    fn to_guest_address(&self, address: u64) -> u64 {
        let inside = |region: &VhostUserMemoryRegion| {
            let offset =
                address.checked_sub(region.user_addr).filter(|&offset| offset < region.memory_size)?;
            Some(region.guest_phys_addr + offset)
        };
        self.regions.iter().find_map(inside).unwrap_or(!0xfff)
    }
}

impl VhostUserBackendReqHandlerMut for Control {
    fn set_owner(&mut self) -> Result<()> {
        Ok(())
    }

    fn reset_owner(&mut self) -> Result<()> {
        self.reset_device()
    }

    fn reset_device(&mut self) -> Result<()> {
        (self.ring, self.kick, self.reported_base) = (None, None, None);
        (self.base, self.enabled, self.has_served) = (0, false, false);
        self.engine.reset().map_err(Error::ReqHandlerError)
    }

    fn get_features(&mut self) -> Result<u64> {
        Ok(VERSION_1 | PROTOCOL_FEATURES)
    }

    fn set_features(&mut self, features: u64) -> Result<()> {
        self.features = features;
        Ok(())
    }

    fn get_protocol_features(&mut self) -> Result<VhostUserProtocolFeatures> {
        use VhostUserProtocolFeatures as Features;
        Ok(Features::CONFIG | Features::REPLY_ACK | Features::RESET_DEVICE | Features::MQ)
    }

    fn set_protocol_features(&mut self, _features: u64) -> Result<()> {
        Ok(())
    }

    fn get_queue_num(&mut self) -> Result<u64> {
        Ok(1)
    }

    /// A monitor that takes the device for a disk asks for more, and gets zeros.
    fn get_config(&mut self, offset: u32, size: u32, _flags: VhostUserConfigFlags) -> Result<Vec<u8>> {
        let bytes = CONFIG.as_bytes().iter().copied().chain(std::iter::repeat(0));
        Ok(bytes.skip(offset as usize).take(size as usize).collect())
    }

    /// The configuration is read-only.
    fn set_config(&mut self, _offset: u32, _bytes: &[u8], _flags: VhostUserConfigFlags) -> Result<()> {
        Ok(())
    }

    fn set_mem_table(
        &mut self,
        regions: &[VhostUserMemoryRegion],
        files: Vec<File>,
        _postcopy: Option<bool>,
    ) -> Result<Option<Vec<VhostUserMemoryRegionBase>>> {
        let mut mapped = Vec::new();
        for (region, file) in regions.iter().zip(files) {
            // Touching a mapping past its file's end would kill the process.
            let metadata = file.metadata().map_err(Error::ReqHandlerError)?;
            if metadata.is_file() && metadata.len() < region.mmap_offset + region.memory_size {
                return Err(Error::InvalidOperation("a memory region is longer than its file"));
            }
            let address = region.guest_phys_addr;
            mapped.push((
                address,
                GuestRegionMmap::new(region.mmap_region(file)?, GuestAddress(address))
                    .ok_or(Error::InvalidParam)?,
            ));
        }
        mapped.sort_by_key(|(address, _)| *address);
        self.memory = GuestMemoryMmap::from_regions(mapped.into_iter().map(|(_, region)| region).collect())
            .map_err(|cause| Error::ReqHandlerError(io::Error::other(cause)))?;
        self.regions = regions.to_vec();
        Ok(None)
    }

    fn set_vring_num(&mut self, index: u32, size: u32) -> Result<()> {
        only_queue(index)?;
        self.layout.size = size;
        Ok(())
    }

    fn set_vring_addr(
        &mut self,
        index: u32,
        _flags: VhostUserVringAddrFlags,
        descriptors: u64,
        used: u64,
        available: u64,
        _log: u64,
    ) -> Result<()> {
        only_queue(index)?;
        let [descriptors, available, used] =
            [descriptors, available, used].map(|at| self.to_guest_address(at));
        self.layout = Layout { descriptors, available, used, ..self.layout };
        Ok(())
    }

    fn set_vring_base(&mut self, index: u32, base: u32) -> Result<()> {
        only_queue(index)?;
        if self.reported_base == Some(base as u16) {
            return Ok(());
        }
        (self.ring, self.reported_base, self.base) = (None, None, base as u16);
        if mem::take(&mut self.has_served) {
            self.engine.reset().map_err(Error::ReqHandlerError)?;
        }
        Ok(())
    }

    /// Stops the ring, for a pause or before a reset. The guest keeps its objects, and its runs wait.
    fn get_vring_base(&mut self, index: u32) -> Result<VhostUserVringState> {
        only_queue(index)?;
        self.stop_ring();
        self.kick = None;
        let base = if self.base == 0 && self.has_served { WRAPPED_BASE } else { self.base };
        self.reported_base = Some(base);
        self.engine.suspend(true);
        Ok(VhostUserVringState::new(index, base.into()))
    }

    /// Starts the ring.
    fn set_vring_kick(&mut self, index: u8, file: Option<File>) -> Result<()> {
        only_queue(index)?;
        self.kick = Some(file.ok_or(Error::InvalidOperation("the ring needs a file to be kicked through"))?);
        if self.ring.is_some() {
            return Ok(());
        }
        self.reported_base = None;
        self.engine.suspend(false);
        match Ring::start(&self.memory, self.layout, self.base) {
            Ok(ring) => self.ring = Some(ring),
            Err(cause) => self.give_up(cause),
        }
        Ok(())
    }

    fn set_vring_call(&mut self, index: u8, file: Option<File>) -> Result<()> {
        only_queue(index)?;
        self.call = file;
        Ok(())
    }

    fn set_vring_err(&mut self, index: u8, file: Option<File>) -> Result<()> {
        only_queue(index)?;
        self.error = file;
        Ok(())
    }

    fn set_vring_enable(&mut self, index: u32, enable: bool) -> Result<()> {
        only_queue(index)?;
        self.enabled = enable;
        Ok(())
    }

    fn set_gpu_socket(&mut self, _: GpuBackend) -> Result<()> {
        not_offered()
    }

    fn get_shared_object(&mut self, _: VhostUserSharedMsg) -> Result<File> {
        not_offered()
    }

    fn get_inflight_fd(&mut self, _: &VhostUserInflight) -> Result<(VhostUserInflight, File)> {
        not_offered()
    }

    fn set_inflight_fd(&mut self, _: &VhostUserInflight, _: File) -> Result<()> {
        not_offered()
    }

    fn get_max_mem_slots(&mut self) -> Result<u64> {
        not_offered()
    }

    fn add_mem_region(
        &mut self,
        _: &VhostUserSingleMemoryRegion,
        _: File,
        _: Option<bool>,
    ) -> Result<Option<VhostUserMemoryRegionBase>> {
        not_offered()
    }

    fn remove_mem_region(&mut self, _: &VhostUserSingleMemoryRegion) -> Result<()> {
        not_offered()
    }

    fn set_device_state_fd(
        &mut self,
        _: VhostTransferStateDirection,
        _: VhostTransferStatePhase,
        _: File,
    ) -> Result<Option<File>> {
        not_offered()
    }

    fn check_device_state(&mut self) -> Result<()> {
        not_offered()
    }

    fn get_shmem_config(&mut self) -> Result<VhostUserShMemConfig> {
        not_offered()
    }

    fn set_log_base(&mut self, _: &VhostUserLog, _: File) -> Result<()> {
        not_offered()
    }
}
