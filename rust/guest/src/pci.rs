//! A userspace driver for virtio over PCI, for a guest that has no kernel driver for the device.

use std::fs;
use std::path::Path;
use std::time::Duration;

use virtio_accel_proto::WireConfig;

use crate::ring::wait_for;
use crate::sysfs::{self, Function, Registers};
use crate::{Error, Result, Ring, Transport};

const DEVICES: &str = "/sys/bus/pci/devices";
const VENDOR: &str = "0x1af4";
/// virtio-accel has no assigned ID. These are its provisional 56, and a disk's 2, which stock QEMU can carry.
const PRODUCTS: [&str; 2] = ["0x1078", "0x1042"];

// The bits of PCI's command register.
const MEMORY_DECODING: u16 = 0x2;
const BUS_MASTER: u16 = 0x4;
const NO_LEGACY_INTERRUPT: u16 = 0x400;

// The kinds of virtio's capabilities.
const COMMON: u8 = 1;
const NOTIFY: u8 = 2;
const CONFIG: u8 = 4;

// The common registers.
const OFFERED_SELECT: usize = 0;
const OFFERED: usize = 4;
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

// In the second word of features.
const VERSION_1: u32 = 1;
const ACCESS_PLATFORM: u32 = 2;

const RESET_TIME: Duration = Duration::from_secs(60);

fn has_id(folder: &Path) -> bool {
    let has = |name, values: &[&str]| {
        fs::read_to_string(folder.join(name)).is_ok_and(|text| values.contains(&text.trim()))
    };
    has("vendor", &[VENDOR]) && has("device", &PRODUCTS)
}

/// A real disk has a kernel driver, and so is left out.
pub fn find() -> Vec<String> {
    let entries = fs::read_dir(DEVICES).into_iter().flatten().flatten();
    let free = entries.filter(|entry| has_id(&entry.path()) && !entry.path().join("driver").exists());
    let mut addresses: Vec<_> = free.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    addresses.sort();
    addresses
}

fn read_config(registers: &Registers) -> Result<WireConfig> {
    let short = |at| registers.read(at).map(|value| u16::from_le(value).into());
    let long = |at| registers.read(at).map(|value| u32::from_le(value).into());
    Ok(WireConfig {
        protocol_major: short(0)?,
        protocol_minor: short(2)?,
        command_queue_count: short(4)?,
        max_chain_descriptors: short(6)?,
        max_request_bytes: long(8)?,
        max_response_bytes: long(12)?,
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

fn negotiate(common: &Registers) -> Result<()> {
    common.write(STATUS, FOUND)?;
    common.write(OFFERED_SELECT, 1u32.to_le())?;
    let offered = u32::from_le(common.read(OFFERED)?);
    if offered & VERSION_1 == 0 {
        return Err(Error::new("the device does not offer virtio 1"));
    }
    if offered & ACCESS_PLATFORM != 0 {
        return Err(Error::new("the device is behind an IOMMU, which needs virtio-accel's Linux driver"));
    }
    for (word, features) in [(0u32, 0), (1, VERSION_1)] {
        common.write(FEATURE_SELECT, word.to_le())?;
        common.write(FEATURES, features.to_le())?;
    }
    common.write(STATUS, FOUND | FEATURES_OK)?;
    if common.read::<u8>(STATUS)? & FEATURES_OK == 0 {
        return Err(Error::new("the device needs a feature that this driver lacks"));
    }
    Ok(())
}

/// The device, which is reset when it is opened and when it is dropped.
pub struct Pci {
    config: WireConfig,
    common: Registers,
    notify: Registers,
    notify_at: usize,
    ring: Ring,
    function: Function,
}

impl Pci {
    pub fn open(address: &str) -> Result<Self> {
        let folder = Path::new(DEVICES).join(address);
        if !has_id(&folder) {
            return Err(Error::new(format!("{folder:?} is not a virtio-accel device")));
        }
        if folder.join("driver").exists() {
            let unbind = folder.join("driver/unbind");
            return Err(Error::new(format!("a kernel driver has the device; write {address} to {unbind:?}")));
        }
        let function = Function::lock(&folder)?;
        // No firmware has done so for a device that was hot-plugged, and on Arm there may be no firmware.
        function.enable(MEMORY_DECODING | NO_LEGACY_INTERRUPT)?;
        // Before any reset, since a real disk may have the same ID.
        let config = read_config(&function.registers(CONFIG)?)?;
        if config.validate().is_err() {
            return Err(Error::new(format!("{folder:?} does not speak virtio-accel 1")));
        }

        let (common, notify) = (function.registers(COMMON)?, function.registers(NOTIFY)?);
        // Before the page is taken, since the device may still be using that of a driver that crashed.
        reset(&common)?;
        negotiate(&common)?;
        let (memory, address) = sysfs::huge_page()?;
        let (config, ring) = (Ring::limit(config), Ring::new(memory, address)?);
        let mut device = Self { config, common, notify, notify_at: 0, ring, function };
        device.start(address)?;
        Ok(device)
    }

    fn start(&mut self, address: u64) -> Result<()> {
        self.function.enable(BUS_MASTER)?;
        let common = &self.common;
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

    fn exchange(&mut self, request: &[&[u8]], response: &mut [&mut [u8]]) -> Result<usize> {
        self.ring.exchange(request, response, || self.notify.write(self.notify_at, 0u16), || true)
    }
}

impl Drop for Pci {
    // Before the huge page goes back to the kernel.
    fn drop(&mut self) {
        _ = reset(&self.common);
    }
}
