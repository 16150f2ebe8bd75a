//! The transport through virtio-accel's Linux driver. A plain file stands in for the node, and this program's
//! own `ioctl` for the driver, with a device that answers each request with its bytes in reverse.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_ulong};
use std::path::Path;
use std::{fs, slice};

use tosavk_guest::{Transport, transport};

const FRAME_BYTES: u32 = 256 << 10;

thread_local! {
    static VERSION: Cell<u32> = const { Cell::new(1) };
    static FAILURE: Cell<Option<c_int>> = const { Cell::new(None) };
}

fn exchange(header: &mut [u32; 8], tail: &mut [u8]) -> Result<(), c_int> {
    let [request_bytes, room, milliseconds, rest @ ..] = *header;
    let fits = |bytes| (16..=FRAME_BYTES).contains(&bytes);
    if !fits(request_bytes) || !fits(room) || !(1..=60_000).contains(&milliseconds) || rest != [0; 5] {
        return Err(libc::EINVAL);
    }
    tail[..request_bytes as usize].reverse();
    header[1] = request_bytes.min(room);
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
fn frames_of_every_size_cross_whole() {
    let mut node = open().unwrap();
    let config = node.config();
    assert!(config.validate().is_ok());
    assert_eq!([config.max_request_bytes.get(), config.max_response_bytes.get()], [FRAME_BYTES; 2]);

    let most = FRAME_BYTES as usize;
    for (bytes, room) in [(16, 16), (most, most), (17, most), (most, 20)] {
        let request: Vec<_> = (0..bytes).map(|at| (at % 251) as u8).collect();
        let mut response = vec![0; room];
        let used = node.exchange(&[&request[..9], &[], &request[9..]], &mut response).unwrap();
        assert!(response[..used].iter().eq(request.iter().rev().take(room)), "{bytes} {room}");
    }
}

#[test]
fn each_failure_has_its_cause() {
    let mut node = open().unwrap();
    for (code, cause) in [(libc::ETIMEDOUT, "no answer in 60 s"), (libc::ENODEV, "open it again")] {
        FAILURE.set(Some(code));
        assert!(node.exchange(&[&[0; 16]], &mut [0; 16]).unwrap_err().to_string().contains(cause));
    }
    FAILURE.set(Some(libc::ENOTTY));
    assert!(open().err().unwrap().contains("is not a virtio-accel device"));
    FAILURE.set(None);
    VERSION.set(2);
    assert!(open().err().unwrap().contains("has interface 2"));
}
