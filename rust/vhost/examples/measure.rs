//! Times runs through a daemon, beside the same runs made directly. docs/performance.md has the figures.
//!
//!     measure DAEMON TINY.tosa LONG.tosa [WHOLE.tosa SPLIT.tosa]...

#[path = "../tests/common/monitor.rs"]
mod monitor;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use monitor::{Daemon, Monitor};
use tosavk::{Backend, Options};
use tosavk_guest::{Model, Session};
use virtio_accel_core::{
    Accelerator, AccessMode, ArtifactFormat, ArtifactRef, BindingRef, BufferDesc, BufferRange, BufferUsage,
    EventState, MemoryDomain, Timeout, TransportByteSource,
};

const WARM_UP: Duration = Duration::from_millis(500);
const MEASURED: Duration = Duration::from_secs(2);

/// Prints the median and the 99th percentile.
fn time(label: &str, mut run: impl FnMut()) {
    let mut repeat = |span: Duration| {
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < span {
            let begun = Instant::now();
            run();
            times.push(begun.elapsed());
        }
        times
    };
    repeat(WARM_UP);
    let mut times = repeat(MEASURED);
    times.sort();
    let percentile = |share: usize| times[times.len() * share / 100];
    println!(
        "{label}: median {:.1?}, 99th percentile {:.1?}, of {}",
        percentile(50),
        percentile(99),
        times.len()
    );
}

fn time_directly(path: &str) {
    let mut options = Options::default();
    (options.device, options.allow_software) = (env::var("TOSAVK_DEVICE").ok(), true);
    let backend = Backend::open(options).unwrap();
    let context = backend.create_context(Default::default()).unwrap();
    let queue = backend.create_queue(&context, Default::default()).unwrap();
    let (model, file) = (Model::open(path).unwrap(), fs::read(path).unwrap());
    let payload = &TransportByteSource::new(&file[..]);
    let (format, target) =
        (ArtifactFormat::new(0x544f_5341).unwrap(), tosavk::infer_target(payload).unwrap());
    let program = backend
        .load_program(&context, ArtifactRef { format, target, payload, resident_bytes: u64::MAX })
        .unwrap();

    let sizes = Vec::from_iter(model.inputs().iter().chain(model.outputs()).map(|tensor| tensor.bytes));
    let buffers = Vec::from_iter(sizes.iter().map(|&bytes| {
        let desc = BufferDesc::new(bytes, 16, MemoryDomain::Device, BufferUsage::all()).unwrap();
        backend.allocate_buffer(&context, desc).unwrap().into_parts().0
    }));
    let bindings = Vec::from_iter(buffers.iter().enumerate().map(|(slot, buffer)| BindingRef {
        slot: slot as u32,
        buffer,
        range: BufferRange::new(0, sizes[slot]).unwrap(),
        access: if slot < model.inputs().len() { AccessMode::Read } else { AccessMode::Write },
    }));
    time(&format!("{path}, directly"), || {
        let event = backend.submit(&queue, &program, &bindings, Timeout::Infinite).unwrap();
        assert_eq!(backend.wait_event(&event, Timeout::Infinite), Ok(EventState::Complete));
        backend.destroy_event(event).unwrap();
    });
}

fn run(session: &mut Session) {
    session.submit(None).unwrap();
    session.wait().unwrap();
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let [_, program, tiny, long, pairs @ ..] = &arguments[..] else {
        return eprintln!("usage: measure DAEMON TINY.tosa LONG.tosa [WHOLE.tosa SPLIT.tosa]...");
    };
    let daemons = [(); 2].map(|()| Daemon::start(Command::new(fs::canonicalize(program).unwrap())));
    print!("{}", daemons[0].log());
    let mut monitors = daemons.each_ref().map(Monitor::connect);
    let [guest, neighbour] = monitors.each_mut().map(Monitor::device);
    let time_in_guest = |path: &str, company: &str| {
        let mut session = guest.load(&Model::open(path).unwrap()).unwrap();
        time(&format!("{path}, from a guest{company}"), || run(&mut session));
    };
    for pair in [&[tiny.clone(), tiny.clone()][..]].into_iter().chain(pairs.chunks_exact(2)) {
        time_directly(&pair[0]);
        time_in_guest(&pair[1], "");
    }

    // Two sessions in turn, so that one is always waiting for the device.
    let mut sessions = [(); 2].map(|()| neighbour.load(&Model::open(long).unwrap()).unwrap());
    time(&format!("{long}, from a guest"), || run(&mut sessions[0]));
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                sessions.iter_mut().for_each(|session| session.submit(None).unwrap());
            }
        });
        time_in_guest(tiny, " beside one with long work");
        is_done.store(true, Ordering::Relaxed);
    });
}
