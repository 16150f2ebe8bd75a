//! Times tosavk beside virtio-accel-vulkan on one device, through the same `Accelerator` calls.
//!
//! Usage: compare [ROWSxWIDTH...]. TOSAVK_DEVICE chooses the device.

mod graphs;

use std::error::Error;
use std::time::{Duration, Instant};

use graphs::{Case, GRAPHS, decode, encode};
use virtio_accel_core::{
    Accelerator, AccessMode, ArtifactRef, BackendError, BindingRef, BufferDesc, BufferRange, BufferUsage,
    EventState, MemoryDomain, SubmitFailure, Timeout, TransportByteSink, TransportByteSource,
};
use virtio_accel_tosa::{ARTIFACT_FORMAT, DType};
use virtio_accel_vulkan::{VULKAN_TOSA_TARGET, VulkanAccelerator};

const DEFAULT_SHAPES: [&str; 2] = ["16x256", "1024x1024"];
const CHECKED_ROWS: usize = 8;
const WARM_UP_RUNS: usize = 5;
const LEAST_RUNS: usize = 11;
const LEAST_TIME: Duration = Duration::from_millis(100);

/// A case that is loaded on one backend, with its input in place.
struct Loaded<'a, A: Accelerator> {
    backend: &'a A,
    context: A::Context,
    queue: A::Queue,
    program: A::Program,
    buffers: [A::Buffer; 2],
    bytes: u64,
}

impl<'a, A: Accelerator> Loaded<'a, A> {
    fn new(backend: &'a A, case: &Case) -> Result<Self, BackendError> {
        let context = backend.create_context(Default::default())?;
        let payload = &TransportByteSource::new(&case.model[..]);
        let target = VULKAN_TOSA_TARGET.to_identity();
        let artifact = ArtifactRef { format: ARTIFACT_FORMAT, target, payload, resident_bytes: u64::MAX };
        let program = backend.load_program(&context, artifact)?;
        let queue = backend.create_queue(&context, Default::default())?;

        let input = encode(&case.input, case.dtype);
        let bytes = input.len() as u64;
        let desc = BufferDesc::new(bytes, 16, MemoryDomain::Device, BufferUsage::all())?;
        let allocate = || backend.allocate_buffer(&context, desc).map(|buffer| buffer.into_parts().0);
        let mut buffers = [allocate()?, allocate()?];
        backend.write_buffer(&mut buffers[0], 0, &TransportByteSource::new(&input[..]))?;
        Ok(Self { backend, context, queue, program, buffers, bytes })
    }

    /// From the submission to the event's release.
    fn run(&self) -> Result<Duration, BackendError> {
        let range = BufferRange::new(0, self.bytes)?;
        let bindings = [
            BindingRef { slot: 0, buffer: &self.buffers[0], range, access: AccessMode::Read },
            BindingRef { slot: 1, buffer: &self.buffers[1], range, access: AccessMode::Write },
        ];
        let start = Instant::now();
        let event = self.backend.submit(&self.queue, &self.program, &bindings, Timeout::Infinite);
        let event = event
            .map_err(|(SubmitFailure::Rejected(error) | SubmitFailure::Indeterminate { error, .. })| error)?;
        loop {
            match self.backend.poll_event(&event)? {
                EventState::Pending => std::thread::yield_now(),
                EventState::Failed(error) => return Err(error),
                EventState::Complete | EventState::Cancelled => break,
            }
        }
        self.backend.destroy_event(event).map_err(|failure| failure.error())?;
        Ok(start.elapsed())
    }

    fn result(&self, dtype: DType) -> Result<Vec<f64>, BackendError> {
        self.run()?;
        let mut bytes = vec![0; self.bytes as usize];
        self.backend.read_buffer(&self.buffers[1], 0, &mut TransportByteSink::new(&mut bytes[..]))?;
        Ok(decode(&bytes, dtype))
    }

    fn median_microseconds(&self) -> Result<f64, BackendError> {
        (0..WARM_UP_RUNS).try_for_each(|_| self.run().map(drop))?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < LEAST_RUNS || start.elapsed() < LEAST_TIME {
            times.push(self.run()?);
        }
        times.sort();
        Ok(times[times.len() / 2].as_secs_f64() * 1e6)
    }

    fn release(self) -> Result<(), BackendError> {
        for buffer in self.buffers {
            self.backend.free_buffer(buffer).map_err(|failure| failure.error())?;
        }
        self.backend.unload_program(self.program).map_err(|failure| failure.error())?;
        self.backend.destroy_queue(self.queue).map_err(|failure| failure.error())?;
        self.backend.destroy_context(self.context).map_err(|failure| failure.error())
    }
}

/// Holds the relative error, in the Euclidean norm, to the bound that the real models have.
fn check(what: &str, dtype: DType, actual: &[f64], expected: &[f64]) -> Result<(), String> {
    let difference: f64 = actual.iter().zip(expected).map(|(a, e)| (a - e).powi(2)).sum();
    let error = (difference / expected.iter().map(|e| e * e).sum::<f64>()).sqrt();
    let bound = if dtype == DType::FP16 { 1e-2 } else { 1e-4 };
    if error < bound { Ok(()) } else { Err(format!("{what} is off by {error:.1e}")) }
}

/// Checks both results, and only then times them.
fn compare(ours: &tosavk::Backend, theirs: &VulkanAccelerator, case: &Case) -> Result<[f64; 2], String> {
    let our_error = |error| format!("tosavk: {error}: {}", tosavk::last_error_message());
    let their_error = |error| format!("virtio-accel-vulkan: {error}");
    let ours = Loaded::new(ours, case).map_err(our_error)?;
    let theirs = Loaded::new(theirs, case).map_err(their_error)?;
    let our_result = ours.result(case.dtype).map_err(our_error)?;
    let their_result = theirs.result(case.dtype).map_err(their_error)?;

    let rows = case.input.len() / case.width;
    for row in (0..rows).step_by(rows.div_ceil(CHECKED_ROWS)) {
        let row = row * case.width..(row + 1) * case.width;
        let expected = (case.reference)(&case.input[row.clone()]);
        check("tosavk", case.dtype, &our_result[row.clone()], &expected)?;
        check("virtio-accel-vulkan", case.dtype, &their_result[row], &expected)?;
    }
    check("one whole result, against the other,", case.dtype, &our_result, &their_result)?;

    let times =
        [ours.median_microseconds().map_err(our_error)?, theirs.median_microseconds().map_err(their_error)?];
    ours.release().map_err(our_error)?;
    theirs.release().map_err(their_error)?;
    Ok(times)
}

fn parse_shape(text: &str) -> Result<(usize, usize), String> {
    let extent = |text: &str| text.parse().ok().filter(|extent| (1..=8192).contains(extent));
    let shape = text.split_once('x').and_then(|(rows, width)| extent(rows).zip(extent(width)));
    shape.ok_or_else(|| format!("{text:?} is not ROWSxWIDTH, with each from 1 to 8192"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut shapes = Vec::from_iter(std::env::args().skip(1));
    if shapes.is_empty() {
        shapes = DEFAULT_SHAPES.map(String::from).into();
    }
    let shapes = shapes.iter().map(|text| parse_shape(text)).collect::<Result<Vec<_>, _>>()?;

    let mut options = tosavk::Options::default();
    options.device = std::env::var("TOSAVK_DEVICE").ok();
    let ours = tosavk::Backend::open(options)?;
    let name = ours.device_name().map_err(|error| error.to_string())?;
    let theirs = VulkanAccelerator::with_device(&name)?;

    println!("{name}\n\n| Graph | tosavk, µs | virtio-accel-vulkan, µs | Ratio |\n|---|--:|--:|--:|");
    let mut failures = 0;
    for (rows, width) in shapes {
        for (graph, dtype) in
            GRAPHS.into_iter().flat_map(|graph| [(graph, DType::FP32), (graph, DType::FP16)])
        {
            let case = Case::new(graph, dtype, rows, width);
            match compare(&ours, &theirs, &case) {
                Ok([ours, theirs]) => {
                    println!("| {} | {ours:.1} | {theirs:.1} | {:.2} |", case.name, theirs / ours)
                }
                Err(error) => {
                    println!("| {} | {error} | | |", case.name);
                    failures += 1;
                }
            }
        }
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} graphs were not timed").into()) }
}
