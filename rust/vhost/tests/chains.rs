//! The path from a chain to its response, on malformed and on random input.

#[path = "common/wild.rs"]
mod wild;

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;

use tosavk_vhost::ring::{Layout, Ring};
use vmm_sys_util::eventfd::EventFd;
use vmm_sys_util::tempdir::TempDir;
use wild::{Descriptor, FAR, Guest, INDIRECT, LAYOUT, NEAR_BYTES, NEXT, REQUEST, RESPONSE, WRITE, frame};

const ASK: Descriptor = (REQUEST, 16, NEXT, 1);
const ROOM: Descriptor = (RESPONSE, 128, WRITE, 0);

fn guest() -> (TempDir, Guest) {
    let cache = TempDir::new_with_prefix(std::env::temp_dir().join("tosavk-")).unwrap();
    let guest = Guest::new(cache.as_path());
    (cache, guest)
}

#[test]
fn a_malformed_chain_comes_back_untouched_and_the_next_is_served() {
    let (_cache, mut guest) = guest();
    let chains: [&[Descriptor]; 14] = [
        &[(REQUEST, 16, 0, 0)],
        &[ROOM],
        &[(RESPONSE, 128, WRITE | NEXT, 1), (REQUEST, 16, 0, 0)],
        &[ASK, (RESPONSE, 128, WRITE | NEXT, 1)],
        &[(REQUEST, 16, NEXT, 16)],
        &[(REQUEST, 32, INDIRECT, 0)],
        &[ASK, (RESPONSE, 0, WRITE | NEXT, 2), ROOM],
        &[(REQUEST, 15, NEXT, 1), ROOM],
        &[ASK, (RESPONSE, 91, WRITE, 0)],
        &[ASK, (NEAR_BYTES as u64 - 100, 128, WRITE, 0)],
        &[(u64::MAX - 7, 16, NEXT, 1), ROOM],
        &[ASK, (FAR, u32::MAX, WRITE, 0)],
        &[ASK, (LAYOUT.used, 128, WRITE, 0)],
        &[ASK, (REQUEST + 8, 128, WRITE, 0)],
    ];
    for chain in chains {
        guest.write(RESPONSE, &[0xa5; 128]);
        guest.publish(&frame(1, &[], &[]), chain);
        let before = guest.near().split_off(REQUEST as usize);
        assert_eq!(guest.step(), Some(Vec::new()), "{chain:?}");
        assert!(guest.near().ends_with(&before), "{chain:?}");
        guest.publish(&frame(1, &[], &[]), &[ASK, ROOM]);
        assert_eq!(guest.step().unwrap()[..16], [0, 0, 0, 0, 76, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0]);
    }
    assert!(guest.engine.metrics().contains("status=\"malformed\"} 14\n"));
}

#[test]
fn a_request_that_means_nothing_gets_the_protocols_status() {
    let (_cache, mut guest) = guest();
    for (request, status) in
        [(frame(0x999, &[], &[]), 1), (frame(1, &[0], &[]), 3), (frame(0x201, &[77], &[]), 11)]
    {
        guest.publish(&request, &[(REQUEST, request.len() as u32, NEXT, 1), ROOM]);
        assert_eq!(guest.step().unwrap()[..8], [status, 0, 0, 0, 0, 0, 0, 0]);
    }
    guest.publish(&frame(0x202, &[], &[]), &[ASK, (FAR, 3 << 20, NEXT, 2), ROOM]);
    assert_eq!(guest.step().unwrap()[0], 7);
}

#[test]
fn a_buffers_contents_fill_the_descriptors_in_turn_wherever_they_are_cut() {
    let (_cache, mut guest) = guest();
    let mut ask = |request: Vec<u8>| {
        guest.publish(&request, &[(REQUEST, request.len() as u32, NEXT, 1), ROOM]);
        guest.step().unwrap().split_off(16)
    };
    let id = |payload: Vec<u8>| u64::from_le_bytes(payload.try_into().unwrap());
    let context = id(ask(frame(0x100, &[0], &[])));
    let buffer = id(ask(frame(0x200, &[context, 200, 16, 1, 0x1f], &[])));
    let contents: Vec<u8> = (1..=200).collect();
    ask(frame(0x202, &[buffer, 0, 200], &contents));
    let whole = [&[0, 0, 0, 0, 200, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0], &contents[..]].concat();

    for cut in 1..whole.len() {
        // The second part lies before the first, and each has bytes after it that must stay.
        let (first, second) = (RESPONSE + 256, RESPONSE);
        let chain = [(REQUEST, 40, NEXT, 1), (first, cut as u32, WRITE | NEXT, 2), (second, 250, WRITE, 0)];
        guest.write(RESPONSE, &[0xa5; 512]);
        guest.publish(&frame(0x203, &[buffer, 0, 200], &[]), &chain);
        assert_eq!(guest.step().unwrap().len(), whole.len());
        let mut expected = [0xa5; 512];
        expected[256..][..cut].copy_from_slice(&whole[..cut]);
        expected[..whole.len() - cut].copy_from_slice(&whole[cut..]);
        assert_eq!(guest.near()[RESPONSE as usize..][..512], expected, "cut at {cut}");
    }
}

#[test]
fn a_malformed_ring_is_an_error() {
    let (_cache, mut guest) = guest();
    for layout in [
        Layout { size: 0, ..LAYOUT },
        Layout { size: 12, ..LAYOUT },
        Layout { size: 2048, descriptors: FAR, available: FAR, used: FAR },
        Layout { size: 0x1_0010, ..LAYOUT },
        Layout { descriptors: 0x108, ..LAYOUT },
        Layout { used: NEAR_BYTES as u64 - 8, ..LAYOUT },
        Layout { available: u64::MAX - 1, ..LAYOUT },
    ] {
        assert!(Ring::start(&guest.memory, layout, 0).is_err());
    }
    // An index that jumps, and a head outside the table.
    for (at, value) in [(2, 17), (4, 16)] {
        guest.reset();
        guest.publish(&frame(1, &[], &[]), &[ASK, ROOM]);
        guest.write(LAYOUT.available + at, &[value]);
        assert_eq!(guest.step(), None);
    }
}

#[test]
fn a_load_stays_in_the_ring_while_the_monitor_waits_to_be_heard() {
    let (_cache, mut guest) = guest();
    guest.publish(&frame(0x100, &[0], &[]), &[(REQUEST, 24, NEXT, 1), ROOM]);
    let context = u64::from_le_bytes(guest.step().unwrap()[16..].try_into().unwrap());
    let monitor = EventFd::new(0).unwrap();
    guest.engine.give_way_to([monitor.as_raw_fd(); 2]);
    monitor.write(1).unwrap();
    let (_, load, _) = guest.valid_request(2, &[context; 6]);
    guest.publish(&load, &[(REQUEST, load.len() as u32, NEXT, 1), ROOM]);
    assert_eq!((guest.step(), guest.engine.usage().memory_bytes), (None, 0));
    monitor.read().unwrap();
    assert_eq!(guest.step().unwrap()[..2], [0, 0]);
    assert_eq!(guest.engine.backend().resource_counts().unwrap().programs, 1);
}

#[test]
fn random_damage_to_whole_life_cycles_does_no_harm() {
    let (_cache, mut guest) = guest();
    let mut state = 1u64;
    let mut random = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    let mut succeeded = BTreeSet::new();
    for _ in 0..200 {
        let mut choices = Vec::new();
        for request in (0..16).chain(16 + 7..32) {
            let damages = if random() < 24 { 1 + random() % 3 } else { 0 };
            choices.extend([request, random(), 192 + damages]);
            choices.extend((0..4 * damages).map(|_| random()));
        }
        succeeded.extend(guest.act(&choices));
    }
    assert!(succeeded.len() == 14, "{succeeded:x?} succeeded, not all but cancelling");
}
