//! A guest through virtio-accel's Linux driver. A plain file stands in for the node, and this program's own
//! `ioctl` for the driver. It has that driver's checks and its usual frames, and passes them to a real daemon.
#![allow(unsafe_code)]

#[path = "common/monitor.rs"]
mod monitor;
#[path = "common/run.rs"]
mod run;

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_ulong};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, slice};

use monitor::Daemon;
use run::{Run, assert_works, sample};
use tosavk_guest::{Device, Transport, transport};
use virtio_accel_guest::EventState;
use virtio_accel_proto::StatusCode;

const FRAME_BYTES: u32 = 256 << 10;

thread_local! {
    static LINK: RefCell<Option<Box<dyn Transport>>> = const { RefCell::new(None) };
    static VERSION: Cell<u32> = const { Cell::new(1) };
    static FAILURE: Cell<Option<c_int>> = const { Cell::new(None) };
}

fn exchange(header: &mut [u32; 8], tail: &mut [u8]) -> Result<(), c_int> {
    let [request_bytes, room, milliseconds, rest @ ..] = *header;
    let fits = |bytes| (16..=FRAME_BYTES).contains(&bytes);
    if !fits(request_bytes) || !fits(room) || !(1..=60_000).contains(&milliseconds) || rest != [0; 5] {
        return Err(libc::EINVAL);
    }
    let (request, response) = (tail[..request_bytes as usize].to_vec(), &mut tail[..room as usize]);
    header[1] = LINK
        .with_borrow_mut(|link| link.as_mut().unwrap().exchange(&[&request], &mut [response]))
        .unwrap() as u32;
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(_file: c_int, command: c_ulong, argument: *mut [u32; 8]) -> c_int {
    // SAFETY: the caller of these commands gives a header, and the bytes that it names after it.
    unsafe {
        let mut header = argument.read_unaligned();
        let tail = slice::from_raw_parts_mut(argument.add(1).cast(), header[0].max(header[1]) as usize);
        let outcome = match (command, FAILURE.get()) {
            (_, Some(code)) => Err(code),
            (0x8020_b701, _) => {
                header = [VERSION.get(), FRAME_BYTES, FRAME_BYTES, 1, 0, 0, 0, 0];
                Ok(())
            }
            (0xc020_b700, _) => exchange(&mut header, tail),
            _ => Err(libc::ENOTTY),
        };
        argument.write_unaligned(header);
        *libc::__errno_location() = outcome.err().unwrap_or(0);
        -c_int::from(outcome.is_err())
    }
}

fn open() -> Result<Box<dyn Transport>, String> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("virtio-accel0");
    fs::write(&path, "").unwrap();
    transport::open(path.to_str()).map_err(|error| error.to_string())
}

#[test]
fn models_run_through_frames_that_are_smaller_than_the_daemons() {
    let daemon = Daemon::start(Command::new(env!("CARGO_BIN_EXE_tosavk-vhost")));
    LINK.set(Some(transport::open(daemon.path("socket").to_str()).unwrap()));
    let device = Device::new(open().unwrap()).unwrap();

    let numbers = || (0..100_000).map(i32::to_le_bytes);
    let mut run = Run::load(&device, &sample("reverse_long")).unwrap().bind(&[400_000], &[400_000]).unwrap();
    run.write(0, &Vec::from_iter(numbers().flatten())).unwrap();
    run.submit(Duration::ZERO);
    assert_eq!(run.wait(), EventState::Complete);
    assert!(run.read(1).unwrap().into_iter().eq(numbers().rev().flatten()));

    let mut padded = sample("pair");
    padded.resize(FRAME_BYTES as usize, 0);
    let error = Run::load(&device, &padded).err().unwrap();
    assert_eq!(error.status(), Some(StatusCode::RESOURCE_LIMIT), "{error}");
    assert_works(&device);
}

#[test]
fn each_failure_has_its_cause() {
    let mut node = open().unwrap();
    for (code, cause) in [(libc::ETIMEDOUT, "no answer in 60 s"), (libc::ENODEV, "open it again")] {
        FAILURE.set(Some(code));
        assert!(node.exchange(&[&[0; 16]], &mut [&mut [0; 16]]).unwrap_err().to_string().contains(cause));
    }
    FAILURE.set(Some(libc::ENOTTY));
    assert!(open().err().unwrap().contains("is not a virtio-accel device"));
    FAILURE.set(None);
    VERSION.set(2);
    assert!(open().err().unwrap().contains("has interface 2"));
}
