//! A PCI device, and memory that it can reach, as Linux offers them to a process of root's.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use vm_memory::{AtomicAccess, Bytes, FileOffset, MmapRegion, VolatileMemory};

use crate::{Error, Result, Ring};

const COMMAND: u64 = 4;
const FIRST_CAPABILITY: usize = 0x34;
const VENDOR_CAPABILITY: u8 = 9;

fn page_bytes() -> u64 {
    // SAFETY: sysconf takes a number, and every system knows this one.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Linux gives EACCES to the wrong user, and EPERM to root under lockdown.
fn refusal(doing: &str, path: &Path, cause: io::Error) -> Error {
    let advice = match cause.raw_os_error() {
        Some(libc::EACCES) => "without virtio-accel's Linux driver, only root can use the device",
        Some(libc::EPERM) => "a kernel in lockdown, as under Secure Boot, needs virtio-accel's Linux driver",
        _ => return Error::file(doing, path, cause),
    };
    Error::new(format!("{}; {advice}", Error::file(doing, path, cause)))
}

fn open_to_write(path: &Path) -> Result<File> {
    File::options().read(true).write(true).open(path).map_err(|cause| refusal("open", path, cause))
}

/// Its lock keeps other processes from the device.
pub struct Function {
    folder: PathBuf,
    config_space: File,
}

impl Function {
    pub fn lock(folder: &Path) -> Result<Self> {
        let path = folder.join("config");
        let config_space = open_to_write(&path)?;
        config_space.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::new("another process has the device open"),
            TryLockError::Error(cause) => Error::file("lock", &path, cause),
        })?;
        Ok(Self { folder: folder.into(), config_space })
    }

    /// Sets `bits` in the command register.
    pub fn enable(&self, bits: u16) -> Result<()> {
        let set = || {
            let mut command = [0; 2];
            self.config_space.read_exact_at(&mut command, COMMAND)?;
            self.config_space.write_all_at(&(u16::from_le_bytes(command) | bits).to_le_bytes(), COMMAND)
        };
        set().map_err(|cause| refusal("write", &self.folder.join("config"), cause))
    }

    /// Maps what virtio's capability of this `kind` points to.
    pub fn registers(&self, kind: u8) -> Result<Registers> {
        let path = self.folder.join("config");
        let space = fs::read(&path).map_err(|cause| refusal("read", &path, cause))?;
        let next = |&at: &usize| space.get(at + 1).map(|&next| usize::from(next)).filter(|&next| next != 0);
        let capability = std::iter::successors(space.get(FIRST_CAPABILITY).map(|&at| usize::from(at)), next)
            .take(space.len())
            .filter_map(|at| space.get(at..at + 20))
            .find(|capability| capability[0] == VENDOR_CAPABILITY && capability[3] == kind)
            .ok_or_else(|| {
                Error::new(format!(
                    "{path:?} shows no registers of virtio 1; seeing them needs CAP_SYS_ADMIN"
                ))
            })?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| capability[at + i])) as usize;
        let (bar, lead) = self.map_bar(capability[4].into())?;
        Ok(Registers { bar, offset: lead + word(8), stride: word(16) })
    }

    /// A mapping starts at a page, so a BAR that is smaller than one lies some bytes into it.
    fn map_bar(&self, index: usize) -> Result<(MmapRegion, usize)> {
        let path = self.folder.join("resource");
        let places = fs::read_to_string(&path).map_err(|cause| refusal("read", &path, cause))?;
        let start = places.lines().nth(index).and_then(|line| line.strip_prefix("0x")?.split(' ').next());
        let start = start.and_then(|digits| u64::from_str_radix(digits, 16).ok()).filter(|&start| start != 0);
        let start = start.ok_or_else(|| Error::new(format!("{path:?} gives BAR {index} no address")))?;
        let lead = (start % page_bytes()) as usize;

        let path = self.folder.join(format!("resource{index}"));
        let file = open_to_write(&path)?;
        let bytes = file.metadata().map_err(|cause| refusal("read", &path, cause))?.len() as usize;
        let mapping = MmapRegion::from_file(FileOffset::new(file, 0), lead + bytes);
        Ok((mapping.map_err(|cause| Error::file("map", &path, io::Error::other(cause)))?, lead))
    }
}

/// Each access has the width of its type, as virtio demands.
pub struct Registers {
    bar: MmapRegion,
    offset: usize,
    /// Only for notifications: the distance between the registers of two queues.
    pub stride: usize,
}

impl Registers {
    pub fn read<T: AtomicAccess>(&self, at: usize) -> Result<T> {
        Ok(self.bar.as_volatile_slice().load(self.offset + at, Ordering::Acquire)?)
    }

    pub fn write<T: AtomicAccess>(&self, at: usize, value: T) -> Result<()> {
        Ok(self.bar.as_volatile_slice().store(value, self.offset + at, Ordering::Release)?)
    }
}

/// Zeroed memory that will not move, and its physical address.
pub fn huge_page() -> Result<(MmapRegion, u64)> {
    const PAGE_FRAME: u64 = (1 << 55) - 1;
    const POOL: &str = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";
    let flags =
        libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_HUGETLB | libc::MAP_HUGE_2MB | libc::MAP_POPULATE;
    let memory = MmapRegion::build(None, Ring::BYTES, libc::PROT_READ | libc::PROT_WRITE, flags)
        .map_err(|cause| Error::new(format!("there is no free huge page ({cause}); add one to {POOL}")))?;
    let (path, mut entry) = (Path::new("/proc/self/pagemap"), [0; 8]);
    File::open(path)
        .and_then(|map| map.read_exact_at(&mut entry, memory.as_ptr() as u64 / page_bytes() * 8))
        .map_err(|cause| Error::file("read", path, cause))?;
    match u64::from_ne_bytes(entry) & PAGE_FRAME {
        0 => Err(Error::new("the kernel shows physical addresses only with CAP_SYS_ADMIN")),
        frame => Ok((memory, frame * page_bytes())),
    }
}
