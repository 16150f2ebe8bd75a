//! A daemon, and a vhost-user front end that stands in for QEMU before it.

// Each program uses a part of this.
#![allow(dead_code)]

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use tosavk_guest::{Device, Ring, Transport};
use vhost::vhost_user::message::{VhostUserConfigFlags, VhostUserHeaderFlag};
use vhost::vhost_user::{Frontend, VhostUserFrontend};
use vhost::{VhostBackend, VhostUserMemoryRegionInfo, VringConfigData};
use virtio_accel_proto::WireConfig;
use vm_memory::{FileOffset, MmapRegion};
use vmm_sys_util::eventfd::{EFD_NONBLOCK, EventFd};
use vmm_sys_util::tempdir::TempDir;
use vmm_sys_util::tempfile::TempFile;
use zerocopy::FromBytes;

// Apart, so that mistaking one for the other shows.
const GUEST_ADDRESS: u64 = 1 << 32;
const MONITOR_ADDRESS: u64 = 1 << 44;

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "never saw {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Daemon {
    pub folder: TempDir,
    child: Child,
}

impl Daemon {
    pub fn start(mut command: Command) -> Self {
        let folder = TempDir::new_with_prefix(std::env::temp_dir().join("tosavk-")).unwrap();
        command.args(["--socket", "socket", "--metrics", "metrics", "--allow-software"]);
        command.args(["--device", &std::env::var("TOSAVK_DEVICE").unwrap_or("auto".into())]);
        command.current_dir(folder.as_path()).stderr(File::create(folder.as_path().join("log")).unwrap());
        let daemon = Self { child: command.spawn().unwrap(), folder };
        wait_until("a first line", || daemon.log().contains('\n'));
        assert!(daemon.log().contains("serving"), "{}", daemon.log());
        daemon
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.as_path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// The sum of its series.
    pub fn metric(&self, name: &str) -> f64 {
        let text = fs::read_to_string(self.path("metrics")).unwrap();
        let series = text.lines().filter(|line| line.starts_with(&format!("tosavk_{name}{{")));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn await_metric(&self, name: &str, value: f64) {
        wait_until(&format!("{name} at {value}"), || self.metric(name) == value);
    }

    pub fn terminate(&mut self) -> ExitStatus {
        let kill = ["-c", "kill -TERM $0", &self.child.id().to_string()];
        assert!(Command::new("sh").args(kill).status().unwrap().success());
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the daemon end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        // Any other line is a panic, or a report of validation.
        let log = self.log();
        if std::thread::panicking() {
            eprint!("{log}");
        } else {
            assert!(log.lines().all(|line| line.starts_with("tosavk-vhost: ")), "{log}");
        }
    }
}

pub struct Link {
    config: WireConfig,
    ring: Ring,
    kick: EventFd,
}

impl Transport for Link {
    fn config(&self) -> WireConfig {
        self.config
    }

    fn exchange(&mut self, request: &[&[u8]], response: &mut [u8]) -> tosavk_guest::Result<usize> {
        let kick = || self.kick.write(1).map_err(|cause| tosavk_guest::Error::new(cause.to_string()));
        self.ring.exchange(request, response, kick)
    }
}

pub struct Monitor {
    frontend: Frontend,
    kick: EventFd,
    pub call: EventFd,
    pub error: EventFd,
    /// The guest's memory, which each `boot` replaces.
    pub memory: File,
    pub ring_size: u16,
}

fn new_memory() -> File {
    let file = TempFile::new_in(Path::new("/dev/shm")).unwrap().into_file();
    file.set_len(Ring::BYTES as u64).unwrap();
    file
}

impl Monitor {
    pub fn connect(daemon: &Daemon) -> Self {
        let mut frontend = Frontend::connect(daemon.path("socket"), 1).unwrap();
        frontend.set_owner().unwrap();
        frontend.set_features(frontend.get_features().unwrap()).unwrap();
        let features = frontend.get_protocol_features().unwrap();
        frontend.set_protocol_features(features).unwrap();
        frontend.set_hdr_flags(VhostUserHeaderFlag::NEED_REPLY);
        let [kick, call, error] = [(); 3].map(|()| EventFd::new(EFD_NONBLOCK).unwrap());
        frontend.set_vring_call(0, &call).unwrap();
        frontend.set_vring_err(0, &error).unwrap();
        Self { frontend, kick, call, error, memory: new_memory(), ring_size: Ring::SIZE }
    }

    /// Starts a ring from its beginning, in new memory.
    pub fn boot(&mut self) -> Link {
        self.memory = new_memory();
        let mapping =
            MmapRegion::from_file(FileOffset::new(self.memory.try_clone().unwrap(), 0), Ring::BYTES);
        let ring = Ring::new(mapping.unwrap(), GUEST_ADDRESS).unwrap();
        self.resume(0);
        let (_, config) = self.frontend.get_config(0, 16, VhostUserConfigFlags::empty(), &[0; 16]).unwrap();
        Link {
            config: WireConfig::read_from_bytes(&config).unwrap(),
            ring,
            kick: self.kick.try_clone().unwrap(),
        }
    }

    pub fn device(&mut self) -> Device {
        Device::new(self.boot()).unwrap()
    }

    /// Of the part of the ring that lies at `place`.
    pub fn index(&self, place: usize) -> u16 {
        let mut index = [0; 2];
        self.memory.read_exact_at(&mut index, place as u64 + 2).unwrap();
        u16::from_le_bytes(index)
    }

    /// Gives the base to resume from.
    pub fn pause(&mut self) -> u16 {
        self.frontend.get_vring_base(0).unwrap() as u16
    }

    pub fn resume(&mut self, base: u16) {
        let region = VhostUserMemoryRegionInfo {
            guest_phys_addr: GUEST_ADDRESS,
            memory_size: Ring::BYTES as u64,
            userspace_addr: MONITOR_ADDRESS,
            mmap_offset: 0,
            mmap_handle: self.memory.as_raw_fd(),
        };
        let places = VringConfigData {
            queue_max_size: 1024,
            queue_size: self.ring_size,
            desc_table_addr: MONITOR_ADDRESS + Ring::DESCRIPTORS as u64,
            avail_ring_addr: MONITOR_ADDRESS + Ring::AVAILABLE as u64,
            used_ring_addr: MONITOR_ADDRESS + Ring::USED as u64,
            ..Default::default()
        };
        self.frontend.set_mem_table(&[region]).unwrap();
        self.frontend.set_vring_num(0, self.ring_size).unwrap();
        self.frontend.set_vring_base(0, base).unwrap();
        self.frontend.set_vring_addr(0, &places).unwrap();
        self.frontend.set_vring_kick(0, &self.kick).unwrap();
        self.frontend.set_vring_enable(0, true).unwrap();
    }

    pub fn reset(&mut self) {
        self.frontend.reset_device().unwrap();
    }

    pub fn kick(&self) {
        self.kick.write(1).unwrap();
    }
}
