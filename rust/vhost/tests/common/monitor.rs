//! A daemon, and a vhost-user front end that stands in for QEMU before it.

// Each program uses a part of this.
#![allow(dead_code)]

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use tosavk_guest::{Device, socket};
use vhost::VhostBackend;
use vhost::vhost_user::VhostUserFrontend;
use vmm_sys_util::tempdir::TempDir;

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

/// The guest's own front end, with what only a test does to a daemon.
pub struct Monitor(socket::Monitor);

impl Deref for Monitor {
    type Target = socket::Monitor;

    fn deref(&self) -> &socket::Monitor {
        &self.0
    }
}

impl DerefMut for Monitor {
    fn deref_mut(&mut self) -> &mut socket::Monitor {
        &mut self.0
    }
}

impl Monitor {
    pub fn connect(daemon: &Daemon) -> Self {
        Self(socket::Monitor::connect(&daemon.path("socket")).unwrap())
    }

    pub fn boot(&mut self) -> socket::Link {
        self.0.boot().unwrap()
    }

    pub fn device(&mut self) -> Device {
        Device::new(Box::new(self.boot())).unwrap()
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
        self.0.resume(base).unwrap();
    }

    pub fn reset(&mut self) {
        self.frontend.reset_device().unwrap();
    }

    pub fn kick(&self) {
        self.kick.write(1).unwrap();
    }
}
