//! A userspace driver for virtio over PCI. It reaches the registers through sysfs, and shares one huge page.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use virtio_accel_proto::WireConfig;
use vm_memory::{AtomicAccess, Bytes, FileOffset, MmapRegion, VolatileMemory};
use zerocopy::FromBytes;

use crate::ring::wait_for;
use crate::{Error, Result, Ring, Transport};

const DEVICES: &str = "/sys/bus/pci/devices";
const VENDOR: &str = "0x1af4";
/// virtio-accel has no assigned ID. These are its provisional 56, and a disk's 2, which stock QEMU can carry.
const PRODUCTS: [&str; 2] = ["0x1078", "0x1042"];

// PCI's configuration space.
const COMMAND: u64 = 4;
const MEMORY_AND_BUS_MASTER: u16 = 0x6;
const NO_LEGACY_INTERRUPT: u16 = 0x400;
const FIRST_CAPABILITY: usize = 0x34;
const VENDOR_CAPABILITY: u8 = 9;

// The kinds of virtio's capabilities.
const COMMON: u8 = 1;
const NOTIFY: u8 = 2;
const CONFIG: u8 = 4;

// The common registers.
const FEATURE_SELECT: usize = 8;
const FEATURES: usize = 12;
const STATUS: usize = 20;
const QUEUE_SELECT: usize = 22;
const QUEUE_SIZE: usize = 24;
const QUEUE_ENABLE: usize = 28;
const QUEUE_NOTIFY_OFFSET: usize = 30;
const QUEUE_ADDRESSES: usize = 32;

const FOUND: u8 = 1 | 2;
const FEATURES_OK: u8 = 8;
const DRIVER_OK: u8 = 4;

const RESET_TIME: Duration = Duration::from_secs(60);

/// The registers that one capability points to.
struct Registers {
    bar: MmapRegion,
    offset: usize,
    /// Only for NOTIFY: the distance between the registers of two queues.
    stride: usize,
}

impl Registers {
    fn find(folder: &Path, kind: u8) -> Result<Self> {
        let path = folder.join("config");
        let space = fs::read(&path).map_err(|cause| Error::file("read", &path, cause))?;
        let next = |&at: &usize| space.get(at + 1).map(|&next| usize::from(next)).filter(|&next| next != 0);
        let capability = std::iter::successors(space.get(FIRST_CAPABILITY).map(|&at| usize::from(at)), next)
            .take(space.len())
            .filter_map(|at| space.get(at..at + 20))
            .find(|capability| capability[0] == VENDOR_CAPABILITY && capability[3] == kind)
            .ok_or_else(|| {
                Error::new(format!("{folder:?} shows no virtio registers; only root can see them"))
            })?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| capability[at + i])) as usize;

        let path = folder.join(format!("resource{}", capability[4]));
        let map = || {
            let file = File::options().read(true).write(true).open(&path)?;
            let size = file.metadata()?.len() as usize;
            MmapRegion::from_file(FileOffset::new(file, 0), size).map_err(io::Error::other)
        };
        Ok(Self {
            bar: map().map_err(|cause| Error::file("map", &path, cause))?,
            offset: word(8),
            stride: word(16),
        })
    }

    fn read<T: AtomicAccess>(&self, at: usize) -> Result<T> {
        Ok(self.bar.as_volatile_slice().load(self.offset + at, Ordering::Acquire)?)
    }

    fn write<T: AtomicAccess>(&self, at: usize, value: T) -> Result<()> {
        Ok(self.bar.as_volatile_slice().store(value, self.offset + at, Ordering::Release)?)
    }
}

/// Zeroed memory that will not move, and its physical address.
fn huge_page() -> Result<(MmapRegion, u64)> {
    const PAGE_FRAME: u64 = (1 << 55) - 1;
    const PAGE_BYTES: u64 = 4096;
    let flags =
        libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_HUGETLB | libc::MAP_HUGE_2MB | libc::MAP_POPULATE;
    let memory = MmapRegion::build(None, Ring::BYTES, libc::PROT_READ | libc::PROT_WRITE, flags)
        .map_err(|_| Error::new("there is no free huge page; reserve one with `sysctl vm.nr_hugepages=1`"))?;
    let (path, mut entry) = (Path::new("/proc/self/pagemap"), [0; 8]);
    File::open(path)
        .and_then(|map| map.read_exact_at(&mut entry, memory.as_ptr() as u64 / PAGE_BYTES * 8))
        .map_err(|cause| Error::file("read", path, cause))?;
    match u64::from_ne_bytes(entry) & PAGE_FRAME {
        0 => Err(Error::new("the kernel hides physical addresses; run as root")),
        frame => Ok((memory, frame * PAGE_BYTES)),
    }
}

/// Reads it without a reset, since a real disk may have the same ID.
fn read_config(folder: &Path) -> Result<WireConfig> {
    let has = |name, values: &[&str]| {
        fs::read_to_string(folder.join(name)).is_ok_and(|text| values.contains(&text.trim()))
    };
    if !has("vendor", &[VENDOR]) || !has("device", &PRODUCTS) {
        return Err(Error::new(format!("{folder:?} is not a virtio-accel device")));
    }
    let registers = Registers::find(folder, CONFIG)?;
    let bytes =
        (0..size_of::<WireConfig>()).map(|at| registers.read::<u8>(at)).collect::<Result<Vec<_>>>()?;
    let config = WireConfig::read_from_bytes(&bytes).ok().filter(|config| config.validate().is_ok());
    config.ok_or_else(|| Error::new(format!("{folder:?} does not speak virtio-accel 1")))
}

/// The first device that answers as virtio-accel.
fn search() -> Result<(PathBuf, WireConfig)> {
    let listing = fs::read_dir(DEVICES).map_err(|cause| Error::file("list", DEVICES.as_ref(), cause))?;
    let mut folders: Vec<_> = listing.filter_map(|entry| Some(entry.ok()?.path())).collect();
    folders.sort();
    folders
        .into_iter()
        .find_map(|folder| read_config(&folder).ok().map(|config| (folder, config)))
        .ok_or_else(|| {
            Error::new("found no virtio-accel device; the machine needs one, and only root can see it")
        })
}

fn reset(common: &Registers) -> Result<()> {
    common.write(STATUS, 0u8)?;
    wait_for(|waited| match common.read::<u8>(STATUS)? {
        0 => Ok(Some(())),
        _ if waited > RESET_TIME => Err(Error::new("the device does not reset")),
        _ => Ok(None),
    })
}

/// The device, which is reset when it is opened and when it is dropped.
pub struct Pci {
    config: WireConfig,
    common: Registers,
    notify: Registers,
    notify_at: usize,
    ring: Ring,
    /// Its lock keeps other processes from the device.
    space: File,
}

impl Pci {
    pub fn open(address: Option<&str>) -> Result<Self> {
        let (folder, config) = match address.map(|address| Path::new(DEVICES).join(address)) {
            Some(folder) => read_config(&folder).map(|config| (folder, config))?,
            None => search()?,
        };
        if folder.join("driver").exists() {
            let name = folder.file_name().unwrap_or_default().display();
            return Err(Error::new(format!(
                "a kernel driver has the device; write {name} to {:?}",
                folder.join("driver/unbind")
            )));
        }
        let path = folder.join("config");
        let space = File::options()
            .read(true)
            .write(true)
            .open(&path)
            .map_err(|cause| Error::file("open", &path, cause))?;
        space.try_lock().map_err(|_| Error::new("another process has the device open"))?;

        let (common, notify) = (Registers::find(&folder, COMMON)?, Registers::find(&folder, NOTIFY)?);
        // First, since the device may still be using the page of a driver that crashed.
        reset(&common)?;
        let (memory, address) = huge_page()?;
        let mut device =
            Self { config, common, notify, notify_at: 0, ring: Ring::new(memory, address)?, space };
        device.become_bus_master().map_err(|cause| Error::file("write", &path, cause))?;
        device.start(address)?;
        Ok(device)
    }

    fn become_bus_master(&self) -> io::Result<()> {
        let mut command = [0; 2];
        self.space.read_exact_at(&mut command, COMMAND)?;
        let command = u16::from_le_bytes(command) | MEMORY_AND_BUS_MASTER | NO_LEGACY_INTERRUPT;
        self.space.write_all_at(&command.to_le_bytes(), COMMAND)
    }

    fn start(&mut self, address: u64) -> Result<()> {
        let common = &self.common;
        common.write(STATUS, FOUND)?;
        // Only VERSION_1, which is bit 32.
        for half in [0u32, 1] {
            common.write(FEATURE_SELECT, half.to_le())?;
            common.write(FEATURES, half.to_le())?;
        }
        common.write(STATUS, FOUND | FEATURES_OK)?;
        if common.read::<u8>(STATUS)? & FEATURES_OK == 0 {
            return Err(Error::new("the device needs a feature that this driver lacks, such as an IOMMU"));
        }

        common.write(QUEUE_SELECT, 0u16)?;
        if u16::from_le(common.read(QUEUE_SIZE)?) < Ring::SIZE {
            return Err(Error::new(format!("the device's queue must have at least {} entries", Ring::SIZE)));
        }
        common.write(QUEUE_SIZE, Ring::SIZE.to_le())?;
        for (index, part) in [Ring::DESCRIPTORS, Ring::AVAILABLE, Ring::USED].into_iter().enumerate() {
            let place = address + part as u64;
            common.write(QUEUE_ADDRESSES + 8 * index, (place as u32).to_le())?;
            common.write(QUEUE_ADDRESSES + 8 * index + 4, ((place >> 32) as u32).to_le())?;
        }
        self.notify_at = usize::from(u16::from_le(common.read(QUEUE_NOTIFY_OFFSET)?)) * self.notify.stride;
        common.write(QUEUE_ENABLE, 1u16.to_le())?;
        common.write(STATUS, FOUND | FEATURES_OK | DRIVER_OK)
    }
}

impl Transport for Pci {
    fn config(&self) -> WireConfig {
        self.config
    }

    fn exchange(&mut self, request: &[&[u8]], response: &mut [u8]) -> Result<usize> {
        self.ring.exchange(request, response, || self.notify.write(self.notify_at, 0u16))
    }
}

impl Drop for Pci {
    // Before the huge page goes back to the kernel.
    fn drop(&mut self) {
        _ = reset(&self.common);
    }
}
