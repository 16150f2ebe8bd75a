//! A guest that lays out its ring as it likes, before a real engine in this process.

// Each program uses a part of this.
#![allow(dead_code)]

use std::path::Path;

use argh::FromArgs;
use tosavk_vhost::engine::Engine;
use tosavk_vhost::flags::Flags;
use tosavk_vhost::ring::{Layout, Ring, Step};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

pub const NEXT: u16 = 1;
pub const WRITE: u16 = 2;
pub const INDIRECT: u16 = 4;

pub const LAYOUT: Layout = Layout { size: 16, descriptors: 0x100, available: 0x200, used: 0x300 };
pub const REQUEST: u64 = 0x400;
pub const RESPONSE: u64 = 0x1000;
/// A hole follows, and then room for more than a frame.
pub const NEAR_BYTES: usize = 0x2000;
pub const FAR: u64 = 1 << 32;

/// An address, a length, flags and the next index.
pub type Descriptor = (u64, u32, u16, u16);

pub fn frame(opcode: u16, words: &[u64], tail: &[u8]) -> Vec<u8> {
    let header = [u64::from(opcode) | ((8 * words.len() + tail.len()) as u64) << 32, 7];
    header.iter().chain(words).flat_map(|word| word.to_le_bytes()).chain(tail.iter().copied()).collect()
}

pub struct Guest {
    pub engine: Engine,
    pub memory: GuestMemoryMmap,
    ring: Ring,
    published: u16,
    graph: Vec<u8>,
}

impl Guest {
    pub fn new(cache: &Path) -> Self {
        let flags =
            ["--socket", "none", "--allow-software", "--memory", "16M", "--cache", cache.to_str().unwrap()];
        let engine = Engine::open(&Flags::from_args(&[""], &flags).ok().unwrap()).unwrap();
        let memory =
            GuestMemoryMmap::from_ranges(&[(GuestAddress(0), NEAR_BYTES), (GuestAddress(FAR), 4 << 20)])
                .unwrap();
        let graph =
            std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../build/samples/scalar.tosa")).unwrap();
        Self { engine, ring: Ring::start(&memory, LAYOUT, 0).unwrap(), memory, published: 0, graph }
    }

    pub fn write(&self, at: u64, bytes: &[u8]) {
        self.memory.write_slice(bytes, GuestAddress(at)).unwrap();
    }

    pub fn near(&self) -> Vec<u8> {
        let mut bytes = vec![0; NEAR_BYTES];
        self.memory.read_slice(&mut bytes, GuestAddress(0)).unwrap();
        bytes
    }

    pub fn publish(&mut self, request: &[u8], chain: &[Descriptor]) {
        self.write(REQUEST, request);
        for (at, &(address, bytes, flags, next)) in (LAYOUT.descriptors..).step_by(16).zip(chain) {
            let rest = u64::from(bytes) | u64::from(flags) << 32 | u64::from(next) << 48;
            self.write(at, [address, rest].map(u64::to_le_bytes).as_flattened());
        }
        self.write(LAYOUT.available + 4 + 2 * u64::from(self.published % 16), &[0; 2]);
        self.published = self.published.wrapping_add(1);
        self.write(LAYOUT.available + 2, &self.published.to_le_bytes());
    }

    /// What the device wrote at RESPONSE for the one chain that it took, or `None` if it took none.
    pub fn step(&mut self) -> Option<Vec<u8>> {
        let entry = GuestAddress(LAYOUT.used + 8 + 8 * u64::from(self.ring.next_available() % 16));
        self.ring.step(&self.memory, &mut self.engine).ok().filter(|step| *step == Step::Answered)?;
        let used: u32 = self.memory.read_obj(entry).unwrap();
        Some(self.near()[RESPONSE as usize..].iter().copied().take(used as usize).collect())
    }

    pub fn reset(&mut self) {
        self.engine.reset().unwrap();
        self.write(0, &[0; NEAR_BYTES]);
        (self.ring, self.published) = (Ring::start(&self.memory, LAYOUT, 0).unwrap(), 0);
    }

    /// Makes the requests that `choices` spell, valid but for the damage that they spell too. Gives the
    /// opcodes that succeeded. The device may write nothing but its ring and writable buffers, and a reset
    /// frees all.
    pub fn act(&mut self, choices: &[u8]) -> Vec<u16> {
        let mut choices = choices.iter().map(|&byte| usize::from(byte)).peekable();
        // The latest context, queue, program, event and two buffers.
        let (mut ids, mut succeeded) = ([0; 6], Vec::new());
        while choices.peek().is_some() {
            let mut choose = || choices.next().unwrap_or(0);
            let choice = choose();
            let (opcode, request, made) = self.valid_request(choice, &ids);
            // Otherwise only luck would let a request find that a run has ended.
            if choice & 16 != 0 {
                self.engine.backend().stop_runs().unwrap();
            }
            let (length, cut) = (request.len() as u32, (choose() as u32).clamp(1, 15));
            let chain = [
                (REQUEST, cut, NEXT, 1),
                (REQUEST + u64::from(cut), length - cut, NEXT, 2),
                (RESPONSE, cut, WRITE | NEXT, 3),
                (RESPONSE + u64::from(cut), 256, WRITE, 0),
            ];
            self.publish(&request, &chain);
            let targets =
                [(LAYOUT.descriptors, 80), (LAYOUT.available, 36), (REQUEST, 128), (REQUEST, request.len())];
            for _ in 0..choose().saturating_sub(192) % 8 {
                let (start, bytes) = targets[choose() % targets.len()];
                self.write(start + ((choose() << 8 | choose()) % bytes) as u64, &[choose() as u8]);
            }

            let before = self.near();
            let Some(response) = self.step() else {
                self.reset();
                continue;
            };
            assert_only_allowed_writes(&before, &self.near());
            if response.starts_with(&[0, 0]) {
                succeeded.push(opcode);
                if let Some((kind, id)) = made.zip(response.get(16..24)) {
                    ids[kind] = u64::from_le_bytes(id.try_into().unwrap());
                }
            }
        }
        self.reset();
        assert_eq!(
            (self.engine.usage().memory_bytes, self.engine.backend().resource_counts()),
            (0, Ok(Default::default()))
        );
        succeeded
    }

    /// With its opcode, and the place in `ids` of what it makes.
    pub fn valid_request(&self, choice: usize, ids: &[u64; 6]) -> (u16, Vec<u8>, Option<usize>) {
        let [context, queue, program, event, input, output] = *ids;
        let tosa = 0x544f_5341;
        let load = [context, tosa, tosa | 1 << 32, 1, 2 << 32, 0, 0, 0, self.graph.len() as u64, u64::MAX];
        let submit = [queue, program, 2, 0, input, 0, 4, 1 << 32, output, 0, 4, 1 | 2 << 32];
        let requests: [(_, &[u64], &[u8], _); 16] = [
            (0x100, &[0], &[], Some(0)),
            (0x400, &[context, 0], &[], Some(1)),
            (0x300, &load, &self.graph, Some(2)),
            (0x200, &[context, 64, 16, 1, 0x1f], &[], Some(4)),
            (0x200, &[context, 64, 16, 2, 0x1f], &[], Some(5)),
            (0x202, &[input, 0, 4], &[1, 2, 3, 4], None),
            (0x500, &submit, &[], Some(3)),
            (0x501, &[event], &[], None),
            (0x502, &[event], &[], None),
            (0x503, &[event], &[], None),
            (0x203, &[output, 0, 64], &[], None),
            (0x201, &[input], &[], None),
            (0x301, &[program], &[], None),
            (0x401, &[queue], &[], None),
            (0x101, &[context], &[], None),
            (0x001, &[], &[], None),
        ];
        let (opcode, words, tail, made) = requests[choice % requests.len()];
        (opcode, frame(opcode, words, tail), made)
    }
}

fn assert_only_allowed_writes(before: &[u8], after: &[u8]) {
    let mut expected = before.to_vec();
    let mut allow = |start: u64, bytes: u64| {
        let [start, end] = [start, start.saturating_add(bytes)].map(|at| at.min(NEAR_BYTES as u64) as usize);
        expected[start..end].copy_from_slice(&after[start..end]);
    };
    allow(LAYOUT.used, 4 + 8 * 16);
    for descriptor in before[LAYOUT.descriptors as usize..].chunks(16).take(16) {
        let [address, rest] = [0, 8].map(|at| u64::from_le_bytes(descriptor[at..at + 8].try_into().unwrap()));
        if (rest >> 32) as u16 & WRITE != 0 {
            allow(address, rest & 0xffff_ffff);
        }
    }
    assert!(expected == after, "the device wrote where it may not");
}
