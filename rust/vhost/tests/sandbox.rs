//! What the daemon's program can do once it is confined, and what it does on a kernel that cannot confine it.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use vmm_sys_util::tempdir::TempDir;

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn new_folder() -> TempDir {
    TempDir::new_with_prefix(env::temp_dir().join("tosavk-")).unwrap()
}

fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tosavk-vhost"));
    command.args(["--socket", "socket", "--metrics", "metrics", "--allow-software"]);
    command.args(["--device", &env::var("TOSAVK_DEVICE").unwrap_or("auto".into())]);
    command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Gives its log up to the line that says it is serving, or to its end.
fn start(command: &mut Command) -> (Daemon, String) {
    let mut daemon = Daemon(command.spawn().unwrap());
    let (mut stream, mut log) = (BufReader::new(daemon.0.stderr.as_mut().unwrap()), String::new());
    while !log.contains("serving") && stream.read_line(&mut log).unwrap() != 0 {}
    (daemon, log)
}

/// Gives a value of VK_ADD_DRIVER_FILES that has it.
fn build_prying_driver(folder: &Path) -> String {
    let (library, manifest) = (folder.join("libprying.so"), folder.join("prying.json"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/prying_driver.rs");
    // The loader closes a driver that has no device, and its thread must outlive that.
    let options = ["--edition=2024", "--crate-type=cdylib", "-Clink-arg=-Wl,-z,nodelete", source, "-o"];
    assert!(Command::new("rustc").args(options).arg(&library).status().unwrap().success());
    let driver = format!(r#"{{"library_path": {library:?}, "api_version": "1.1.0"}}"#);
    fs::write(&manifest, format!(r#"{{"file_format_version": "1.0.0", "ICD": {driver}}}"#)).unwrap();
    format!("{}:{}", manifest.display(), env::var("VK_ADD_DRIVER_FILES").unwrap_or_default())
}

#[test]
fn a_drivers_thread_is_denied_files_sockets_and_programs() {
    let drivers_folder = new_folder();
    let drivers = build_prying_driver(drivers_folder.as_path());
    for sandbox in [&[][..], &["--sandbox", "off"]] {
        // All of it lies beside the daemon's own socket, metrics and cache.
        let folder = new_folder();
        let path = |name: &str| folder.as_path().join(name);
        fs::write(path("secret"), "kept").unwrap();
        fs::write(path("program"), "#!/bin/sh\n: > started\n").unwrap();
        fs::set_permissions(path("program"), Permissions::from_mode(0o755)).unwrap();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let _service = UnixListener::bind(path("service")).unwrap();
        let spare = drivers_folder.as_path().join("libspare.so");
        fs::write(&spare, "kept").unwrap();

        let mut command = command(folder.as_path());
        command.args(["--cache", "cache"]).args(sandbox).env("VK_ADD_DRIVER_FILES", &drivers);
        let (mut daemon, log) = start(&mut command);
        assert!(log.contains("serving"), "{log}");
        let mut answers = BufReader::new(daemon.0.stdout.take().unwrap()).lines();
        fs::create_dir_all(path("cache")).unwrap();

        for (attempt, when_confined) in [
            ("write cache/entry", "Done"),
            ("read cache/entry", "Done"),
            (&format!("read {}", spare.display()), "Done"),
            (&format!("truncate {}", spare.display()), "Unsupported"),
            ("read secret", "PermissionDenied"),
            ("read cache/../secret", "PermissionDenied"),
            (&format!("read /proc/{}/cmdline", std::process::id()), "PermissionDenied"),
            ("list .", "PermissionDenied"),
            ("write secret", "PermissionDenied"),
            ("write new", "PermissionDenied"),
            ("chmod secret", "Unsupported"),
            ("remove secret", "PermissionDenied"),
            (&format!("tcp {}", server.local_addr().unwrap()), "Unsupported"),
            ("unix service", "Unsupported"),
            ("run ./program", "Unsupported"),
            (&format!("signal {}", std::process::id()), "Unsupported"),
        ] {
            writeln!(daemon.0.stdin.as_ref().unwrap(), "{attempt}").unwrap();
            let expected = if sandbox.is_empty() { when_confined } else { "Done" };
            assert_eq!(answers.next().unwrap().unwrap(), expected, "{attempt} with {sandbox:?}");
        }
        let is_untouched = [
            fs::read(path("secret")).is_ok_and(|bytes| bytes == b"kept"),
            fs::read(&spare).unwrap() == b"kept",
            !path("started").exists(),
        ];
        assert_eq!(is_untouched, [sandbox.is_empty(); 3]);
    }
}

#[test]
fn it_is_ready_only_once_it_listens_and_every_thread_is_confined() {
    let folder = new_folder();
    let notify = folder.as_path().join("notify");
    let manager = UnixDatagram::bind(&notify).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let daemon = Daemon(command(folder.as_path()).env("NOTIFY_SOCKET", notify).spawn().unwrap());
    let mut message = [0; 64];
    let length = manager.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");

    let threads = Vec::from_iter(fs::read_dir(format!("/proc/{}/task", daemon.0.id())).unwrap().flatten());
    assert!(threads.len() > 1, "the driver has started no thread");
    for status in threads.iter().filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok()) {
        for line in
            ["NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t0000000000000000", "CapPrm:\t0000000000000000"]
        {
            assert!(status.contains(line), "{status}");
        }
    }
    UnixStream::connect(folder.as_path().join("socket")).unwrap();
}

#[test]
fn a_daemon_that_is_killed_leaves_only_its_metrics() {
    let folder = new_folder();
    let (mut daemon, _) = start(command(folder.as_path()).env("TMPDIR", folder.as_path()));
    let files = || fs::read_dir(folder.as_path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(files().any(|name| name == "socket"));
    daemon.0.kill().unwrap();
    // The log ends with the last process that has it.
    BufReader::new(daemon.0.stderr.take().unwrap()).lines().for_each(drop);
    assert!(files().eq(["metrics"]));
}

/// This thread, and the programs that it starts, then find no such call in the kernel.
fn remove_from_kernel(call: libc::c_long) {
    let (rules, absent) = (BTreeMap::from([(call, vec![])]), SeccompAction::Errno(libc::ENOSYS as u32));
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, absent, env::consts::ARCH.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
fn a_kernel_that_lacks_a_part_stops_it_unless_a_flag_allows_that() {
    for (call, part) in [(libc::SYS_landlock_create_ruleset, "Landlock"), (libc::SYS_seccomp, "seccomp")] {
        let check = move || {
            remove_from_kernel(call);
            let folder = new_folder();
            let (mut daemon, log) = start(&mut command(folder.as_path()));
            assert!(log.contains(&format!("cannot confine the daemon with {part}")), "{log}");
            assert!(log.contains("--sandbox best-effort") && !daemon.0.wait().unwrap().success());
            assert!(!folder.as_path().join("socket").exists());

            let (_daemon, log) = start(command(folder.as_path()).args(["--sandbox", "best-effort"]));
            assert!(log.contains(&format!("running without {part}")) && log.contains("serving"), "{log}");
            assert_eq!(log.matches("running without").count(), 1);
        };
        thread::spawn(check).join().unwrap();
    }
}
