//! The daemon's program and the guest's driver, over a real socket.

#[path = "common/monitor.rs"]
mod monitor;
#[path = "common/run.rs"]
mod run;

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use monitor::{Daemon, Monitor, wait_until};
use run::{Run, assert_works, sample};
use tosavk_guest::socket::Link;
use tosavk_guest::{Device, Ring, Transport};
use virtio_accel_guest::EventState;
use virtio_accel_proto::{StatusCode, WireConfig};

const PROGRAM: &str = env!("CARGO_BIN_EXE_tosavk-vhost");

/// No run ends by the daemon's limit unless a test sets one.
fn start(flags: &[&str]) -> (Daemon, Monitor) {
    let mut command = Command::new(PROGRAM);
    command.args(flags).env("TOSAVK_VALIDATE", env::var("TOSAVK_TEST_VALIDATION").unwrap_or("1".into()));
    if !flags.contains(&"--run-time") {
        command.args(["--run-time", "1000"]);
    }
    let daemon = Daemon::start(command);
    let monitor = Monitor::connect(&daemon);
    (daemon, monitor)
}

/// Its first output is slot 2.
fn count_down(device: &Device, from: i32) -> Run<'_> {
    const SLOTS: [u64; 2] = [4, 4 * 64 * 64];
    let mut run = Run::load(device, &sample("countdown")).unwrap().bind(&SLOTS, &SLOTS).unwrap();
    run.write(0, &from.to_le_bytes()).unwrap();
    run.submit(Duration::ZERO);
    run
}

/// Leaves the objects and the run to the host, as a guest that has crashed does.
fn abandon_a_long_run(device: &Device) {
    assert_eq!(count_down(device, i32::MAX).poll(), EventState::Pending);
}

#[test]
fn a_mebibyte_takes_two_requests_each_way() {
    let (_daemon, mut monitor) = start(&[]);
    let device = monitor.device();
    let run = Run::load(&device, &sample("scalar")).unwrap().bind(&[1 << 20], &[]).unwrap();
    let bytes = Vec::from_iter((0..1 << 18).flat_map(i32::to_le_bytes));
    let before = monitor.index(Ring::USED);
    run.write(0, &bytes).unwrap();
    assert!(run.read(0).unwrap() == bytes);
    assert_eq!(monitor.index(Ring::USED) - before, 4);
}

#[test]
fn the_metrics_follow_a_run() {
    let (daemon, mut monitor) = start(&[]);
    let device = monitor.device();
    let mut run = count_down(&device, 3);
    assert_eq!(run.wait(), EventState::Complete);
    daemon.await_metric("runs_total", 1.);
    assert_eq!((daemon.metric("loads_total"), daemon.metric("refusals_total")), (1., 0.));
    assert!((32768. ..4e6).contains(&daemon.metric("memory_bytes")));
    run.release();
    daemon.await_metric("memory_bytes", 0.);
    assert!(daemon.metric("device_seconds_total") > 0.);
}

#[test]
fn programs_that_declare_all_memory_are_charged_what_they_take() {
    let (daemon, mut monitor) = start(&["--memory", "4M"]);
    let device = monitor.device();
    for _ in 0..3 {
        Run::load(&device, &sample("pair")).unwrap();
    }
    daemon.await_metric("loads_total", 3.);
    assert!((1e3..4e6).contains(&daemon.metric("memory_bytes")));
}

#[test]
fn each_budget_refuses_with_its_cause() {
    for (flags, model, status, cause) in [
        (["--memory", "8M"], "long_products", StatusCode::RESOURCE_LIMIT, "memory budget of 8388608"),
        (["--load-time", "1e-9"], "pair", StatusCode::DEADLINE_EXPIRED, "the load took longer"),
        (["--host-memory", "1"], "many_kernels", StatusCode::RESOURCE_LIMIT, "bytes of host memory"),
        (["--run-time", "1e-9"], "long_products", StatusCode::DEADLINE_EXPIRED, "the run took longer"),
    ] {
        let (daemon, mut monitor) = start(&flags);
        let device = monitor.device();
        match Run::load(&device, &sample(model)) {
            Ok(run) => {
                let mut run = run.bind(&[16 << 20], &[16 << 20]).unwrap();
                run.submit(Duration::ZERO);
                assert_eq!((flags[0], run.wait()), ("--run-time", EventState::Failed(status)));
            }
            Err(error) => assert_eq!(error.status(), Some(status), "{flags:?}: {error}"),
        }
        assert!(daemon.log().contains(cause));
        if ["--memory", "--run-time"].contains(&flags[0]) {
            assert_works(&device);
        }
    }
}

#[test]
fn a_guests_own_timeout_ends_its_run() {
    let (daemon, mut monitor) = start(&[]);
    let device = monitor.device();
    let mut run = count_down(&device, 0);
    assert_eq!(run.wait(), EventState::Complete);
    run.write(0, &i32::MAX.to_le_bytes()).unwrap();
    run.submit(Duration::from_millis(5));
    assert_eq!(run.wait(), EventState::Failed(StatusCode::DEADLINE_EXPIRED));
    daemon.await_metric("failed_runs_total", 1.);
}

#[test]
fn a_reset_stops_the_run_and_frees_all_whether_or_not_the_monitor_passes_it_on() {
    let (daemon, mut monitor) = start(&[]);
    let mut device = monitor.device();
    for (resets, is_passed_on) in [(1., true), (2., false)] {
        abandon_a_long_run(&device);
        monitor.pause();
        if is_passed_on {
            monitor.reset();
        }
        device = monitor.device();
        daemon.await_metric("resets_total", resets);
        assert_eq!((daemon.metric("memory_bytes"), daemon.metric("pending_runs")), (0., 0.));
        assert_works(&device);
    }
}

/// Lets a run name its objects through a later ring, as the device's next user could.
#[derive(Clone)]
struct SharedLink(Arc<Mutex<Link>>);

impl Transport for SharedLink {
    fn config(&self) -> WireConfig {
        self.0.lock().unwrap().config()
    }

    fn exchange(&mut self, request: &[&[u8]], response: &mut [&mut [u8]]) -> tosavk_guest::Result<usize> {
        self.0.lock().unwrap().exchange(request, response)
    }
}

#[test]
fn a_reset_is_told_from_a_pause_wherever_the_ring_stands() {
    let (daemon, mut monitor) = start(&[]);
    let mut link = SharedLink(Arc::new(Mutex::new(monitor.boot())));
    // The last monitor starts a new ring without stopping the old one.
    for (resets, stop) in [(1., Some(0)), (2., Some(u16::MAX)), (3., None)] {
        let device = Device::new(Box::new(link.clone())).unwrap();
        let mut run = count_down(&device, 3);
        assert_eq!(run.wait(), EventState::Complete);
        let mut advance = |monitor: &Monitor| {
            while Some(monitor.index(Ring::USED)) != stop {
                link.exchange(&[&[0xff; 16]], &mut [&mut [0; 16]]).unwrap();
            }
        };
        if stop.is_some() {
            advance(&monitor);
            for _ in 0..2 {
                let base = monitor.pause();
                monitor.resume(base);
            }
            assert_eq!(run.read(2).unwrap(), [0; 4]);
            advance(&monitor);
            monitor.pause();
        }
        *link.0.lock().unwrap() = monitor.boot();
        assert_eq!(run.read(2).unwrap_err().status(), Some(StatusCode::STALE_OBJECT));
        daemon.await_metric("resets_total", resets);
        assert_eq!(daemon.metric("memory_bytes"), 0.);
    }
}

#[test]
fn a_pause_holds_the_work_and_keeps_the_objects() {
    let (daemon, mut monitor) = start(&[]);
    let device = monitor.device();
    abandon_a_long_run(&device);
    let mut run = count_down(&device, 200);
    let base = monitor.pause();
    daemon.await_metric("runs_total", 2.);
    wait_until("the device's time stand still", || {
        let before = daemon.metric("device_seconds_total");
        thread::sleep(Duration::from_millis(2200));
        daemon.metric("device_seconds_total") == before
    });
    assert!(daemon.metric("pending_runs") >= 1.);
    monitor.resume(base);
    assert_eq!(run.wait(), EventState::Complete);
    assert_eq!(run.read(2).unwrap(), [0; 4]);
}

#[test]
fn a_load_outlives_a_pause() {
    let (daemon, mut monitor) = start(&[]);
    let device = monitor.device();
    thread::scope(|scope| {
        let loading = scope.spawn(|| Run::load(&device, &sample("many_kernels")).map(drop));
        // The device's information, a context and a queue come first.
        wait_until("the load", || monitor.index(Ring::AVAILABLE) >= 4);
        let base = monitor.pause();
        assert_eq!(base, monitor.index(Ring::USED));
        monitor.resume(base);
        loading.join().unwrap().unwrap();
    });
    daemon.await_metric("loads_total", 1.);
    assert_eq!(daemon.metric("refusals_total"), 0.);
}

#[test]
fn it_ends_cleanly_in_a_run_when_the_monitor_goes_or_a_signal_comes() {
    for by_signal in [false, true] {
        let (mut daemon, mut monitor) = start(&[]);
        abandon_a_long_run(&monitor.device());
        let status = if by_signal {
            daemon.terminate()
        } else {
            drop(monitor);
            daemon.wait()
        };
        assert!(status.success() && !daemon.path("socket").exists());
        assert_eq!(
            ["runs_total", "pending_runs", "memory_bytes"].map(|name| daemon.metric(name)),
            [1., 0., 0.]
        );
    }
}

#[test]
fn the_socket_is_private_and_is_never_replaced() {
    let (daemon, mut monitor) = start(&[]);
    assert_eq!(fs::metadata(daemon.path("socket")).unwrap().permissions().mode() & 0o777, 0o600);
    for taken in ["socket", "metrics"] {
        let second = Command::new(PROGRAM).arg("--socket").arg(daemon.path(taken)).output().unwrap();
        assert!(!second.status.success() && daemon.path(taken).exists());
        assert!(String::from_utf8_lossy(&second.stderr).contains("exists already"));
    }
    assert!(std::os::unix::net::UnixStream::connect(daemon.path("socket")).is_err());
    assert_works(&monitor.device());
}

#[test]
fn a_broken_ring_is_reported_and_works_after_a_reset() {
    let (daemon, mut monitor) = start(&[]);
    monitor.ring_size = 1024;
    monitor.boot();
    monitor.memory.write_all_at(&5000u16.to_le_bytes(), Ring::AVAILABLE as u64 + 2).unwrap();
    monitor.kick();
    wait_until("the ring's error", || monitor.error.read().is_ok());
    assert!(daemon.log().contains("refused the ring"));
    monitor.ring_size = Ring::SIZE;
    monitor.reset();
    assert_works(&monitor.device());
}

#[test]
fn the_guest_is_interrupted_only_if_it_asks() {
    let (_daemon, mut monitor) = start(&[]);
    let mut link = monitor.boot();
    // The second answer shows that the daemon has done with the first.
    for _ in 0..2 {
        link.exchange(&[&[0; 16]], &mut [&mut [0; 16]]).unwrap();
    }
    assert!(monitor.call.read().is_err());
    monitor.memory.write_all_at(&[0; 2], Ring::AVAILABLE as u64).unwrap();
    link.exchange(&[&[0; 16]], &mut [&mut [0; 16]]).unwrap();
    wait_until("an interrupt", || monitor.call.read().is_ok());
}

#[test]
fn the_log_has_each_real_cause_with_the_guests_text_escaped() {
    let (daemon, mut monitor) = start(&[]);
    let device = monitor.device();
    let mut graph = sample("two_faults");
    while let Some(at) = graph.windows(4).position(|text| text == b"wide") {
        graph[at..at + 4].copy_from_slice(b"\n\x1b[m");
    }
    assert_eq!(Run::load(&device, &graph).err().unwrap().status(), Some(StatusCode::INVALID_ARGUMENT));
    let line = daemon.log().lines().last().unwrap().to_owned();
    assert!(line.contains("refused LoadProgram (invalid_argument)") && line.contains(r"\n\x1b[m"), "{line}");

    // The engine refuses this itself, after the backend's refusal above.
    let run = count_down(&device, i32::MAX);
    assert_eq!(run.read(2).unwrap_err().status(), Some(StatusCode::BUSY));
    assert!(
        daemon
            .log()
            .ends_with("refused ReadBuffer (busy): a run is pending, or its event has not been destroyed\n")
    );
}

#[test]
fn a_flood_of_refusals_is_counted_but_not_logged() {
    let (mut daemon, mut monitor) = start(&[]);
    let mut link = monitor.boot();
    // Enough for the ring's indices to wrap.
    for _ in 0..70_000 {
        assert_eq!(link.exchange(&[&[0xff; 16]], &mut [&mut [0; 16]]), Ok(16));
    }
    assert!(daemon.terminate().success());
    assert_eq!(daemon.metric("refusals_total"), 70_000.);
    assert!(daemon.log().lines().count() < 1000 && daemon.log().contains("more lines were left out"));
}
