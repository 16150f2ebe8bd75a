//! The libFuzzer target for the path from a chain to its response. tests/vm/test_fuzz.py builds and runs it.

#![no_main]

#[path = "../tests/common/wild.rs"]
mod wild;

use std::sync::{LazyLock, Mutex};

static GUEST: LazyLock<Mutex<wild::Guest>> =
    LazyLock::new(|| Mutex::new(wild::Guest::new("kernels".as_ref())));

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    GUEST.lock().unwrap().act(choices);
});
