//! From a request's frame to its response: virtio-accel's device engine over one backend, with accounts.

use std::collections::HashSet;
use std::fmt::Display;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;

use tosavk::{Backend, Options, Usage};
use virtio_accel_core::{AcceleratorClass, ByteSink};
use virtio_accel_device::{
    ChainRegion, CommandOutcome, CommandProcessor, ObjectId, ObjectNamespace, ResetDisposition,
    ResourcePolicy, SegmentedSource,
};
use virtio_accel_proto::{
    HARD_MAX_CHAIN_DESCRIPTORS, KnownEventState, KnownOpcode, Le16, Le32, Le64, LoadProgramRequest,
    PROTOCOL_MAJOR, PROTOCOL_MINOR, RequestHeader, ResponseHeader, StatusCode, WireConfig, WireEventState,
};
use zerocopy::{FromBytes, IntoBytes};

use crate::flags::Flags;
use crate::load_watch::{LoadWatch, Stop};
use crate::log::BoundedLog;
use crate::metrics::{self, Counts};
use crate::requests::{self, Work};
use crate::response::Response;
use crate::{causes, process};

pub const FRAME_BYTES: usize = 1 << 20;

pub const CONFIG: WireConfig = WireConfig {
    protocol_major: Le16::new(PROTOCOL_MAJOR),
    protocol_minor: Le16::new(PROTOCOL_MINOR),
    command_queue_count: Le16::new(1),
    max_chain_descriptors: Le16::new(HARD_MAX_CHAIN_DESCRIPTORS),
    max_request_bytes: Le32::new(FRAME_BYTES as u32),
    max_response_bytes: Le32::new(FRAME_BYTES as u32),
};

/// With the backend's limits on each, this bounds the host memory of objects that no budget counts.
const MAX_CONTEXTS: u32 = 16;
/// The engine adds up what programs declare in 64 bits. This is more than any takes, and all still fit.
const MAX_DECLARED_BYTES: u64 = 1 << 48;

const HEADER_BYTES: usize = size_of::<RequestHeader>();

pub enum Answer {
    /// This many bytes of the response, or none for a frame that cannot be answered.
    Written(usize),
    /// Nothing has changed. The request is to be made again once the monitor has been heard.
    Postponed,
}

pub struct Engine {
    flags: Flags,
    processor: CommandProcessor<Backend>,
    namespace: u16,
    watch: Arc<LoadWatch>,
    idle_private_bytes: u64,
    log: BoundedLog,
    counts: Counts,
    /// The live events whose failure has been counted.
    seen_failed: HashSet<u64>,
}

fn open(flags: &Flags, watch: &Arc<LoadWatch>, namespace: u16) -> io::Result<CommandProcessor<Backend>> {
    let mut options = Options::default();
    options.device = flags.device.clone();
    options.allow_software = flags.allow_software;
    options.without = flags.without.clone();
    options.cache_folder = flags.cache.clone();
    options.untrusted = true;
    options.one_guest = true;
    options.short_pieces = true;
    options.budget.memory_bytes = flags.memory;
    options.budget.run_time = flags.run_time;
    options.budget.load_time = flags.load_time;
    options.limits.max_contexts = MAX_CONTEXTS;
    options.limits.max_artifact_bytes = (FRAME_BYTES - HEADER_BYTES - size_of::<LoadProgramRequest>()) as u64;
    let watch = watch.clone();
    options.on_load_progress = Some(Box::new(move |_, _| watch.may_go_on()));
    let backend = Backend::open(options).map_err(io::Error::other)?;
    // The backend keeps the one budget, since it knows what a program really takes.
    let policy = ResourcePolicy::new(u64::MAX, u64::MAX).expect("neither is zero");
    CommandProcessor::new(backend, &CONFIG, named(namespace), policy)
        .map_err(|error| io::Error::other(format!("cannot start the device engine: {error:?}")))
}

fn named(namespace: u16) -> ObjectNamespace {
    ObjectNamespace::new(namespace).expect("they count from one")
}

impl Engine {
    pub fn open(flags: &Flags) -> io::Result<Self> {
        let watch = Arc::new(LoadWatch::default());
        Ok(Self {
            flags: flags.clone(),
            processor: open(flags, &watch, 1)?,
            namespace: 1,
            watch,
            idle_private_bytes: process::private_bytes()?,
            log: BoundedLog::new(),
            counts: Counts::default(),
            seen_failed: HashSet::new(),
        })
    }

    pub fn backend(&self) -> &Backend {
        self.processor.accelerator()
    }

    pub fn usage(&self) -> Usage {
        self.backend().usage().unwrap_or_default()
    }

    pub fn metrics(&self) -> String {
        metrics::format(&self.flags.socket, &self.counts, self.usage(), self.flags.memory)
    }

    /// A load is postponed once one of `sources` can be read.
    pub fn give_way_to(&self, sources: [RawFd; 2]) {
        self.watch.give_way_to(sources);
    }

    pub fn suspend(&self, suspended: bool) {
        // It fails only without a backend.
        _ = self.backend().suspend_runs(suspended);
    }

    /// Stops the runs, and releases all objects. False if the device is lost.
    pub fn release_all(&mut self) -> bool {
        self.seen_failed.clear();
        self.namespace = self.namespace % u16::MAX + 1;
        let stopped = self.backend().stop_runs().is_ok();
        let report = self.processor.reset(named(self.namespace));
        stopped && report.is_ok_and(|report| report.disposition == ResetDisposition::BackendReusable)
    }

    /// Only a lost device is opened anew, since that can hold up the driver for other guests, and a guest may
    /// reset as often as it likes.
    pub fn reset(&mut self) -> io::Result<()> {
        self.counts.resets += 1;
        if !self.release_all() {
            self.log.say("the device was lost, and is opened again");
            let run_time = self.usage().run_time;
            self.processor = open(&self.flags, &self.watch, self.namespace)?;
            self.counts.earlier_run_time += run_time;
        }
        process::trim_heap();
        Ok(())
    }

    /// For a chain or a ring that gets no response.
    pub fn refuse_malformed(&mut self, what: &str, cause: impl Display) {
        *self.counts.refusals.entry("malformed").or_default() += 1;
        self.log.say(format_args!("refused {what}: {cause}"));
    }

    /// `request` is the daemon's own memory, so the guest cannot change it once it has been checked.
    pub(crate) fn answer(&mut self, request: &mut [u8], response: &mut Response) -> Answer {
        let header = RequestHeader::read_from_prefix(request).ok().map(|(header, _)| header);
        let opcode = header.and_then(|header| header.known_opcode().ok());
        let work = match opcode {
            Some(KnownOpcode::LoadProgram) => self.before_load(&mut request[HEADER_BYTES..]),
            _ => Work::Light,
        };
        tosavk::clear_last_error();
        let (mut status, used) = match self.process(request, response) {
            Ok(answered) => answered,
            Err(cause) => {
                self.refuse_malformed("a chain", cause);
                return Answer::Written(0);
            }
        };
        let Some(header) = header else { return Answer::Written(used) };

        let mut cause = if status.is_success() { String::new() } else { tosavk::last_error_message() };
        self.counts.loads += u64::from(work == Work::Load && status.is_success());
        if work != Work::Light {
            process::trim_heap();
            match self.watch.take_stop() {
                Some(Stop::Interrupted) => return Answer::Postponed,
                Some(Stop::HostMemory) => {
                    status = StatusCode::RESOURCE_LIMIT;
                    cause = format!("loads would take over {} bytes of host memory", self.flags.host_memory);
                    _ = ResponseHeader::new(status, 0, header.request_id.get())
                        .write_to_prefix(&mut response.head);
                }
                None => {}
            }
        }
        match opcode.filter(|_| status.is_success()) {
            Some(opcode) => {
                self.count(opcode, &request[HEADER_BYTES..], &response.head[size_of::<ResponseHeader>()..])
            }
            None => self.refuse(&header, request.len(), status, cause),
        }
        Answer::Written(used)
    }

    fn before_load(&self, body: &mut [u8]) -> Work {
        let Ok((load, artifact)) = LoadProgramRequest::mut_from_prefix(body) else { return Work::Light };
        load.resident_bytes = load.resident_bytes.get().min(MAX_DECLARED_BYTES).into();
        let work = match load.format.get() {
            requests::FORMAT => requests::translate(&self.processor, artifact),
            _ => Work::Load,
        };
        if work == Work::Light {
            return work;
        }
        // A software driver's device memory is host memory too, and has a budget of its own.
        let is_software = self.processor.device_info().identity.class != AcceleratorClass::GPU;
        let charged = if is_software { self.usage().memory_bytes } else { 0 };
        self.watch
            .limit_private_bytes((self.idle_private_bytes + charged).saturating_add(self.flags.host_memory));
        work
    }

    fn process(&mut self, request: &[u8], response: &mut Response) -> Result<(StatusCode, usize), String> {
        let regions = [ChainRegion::readable(request.len() as u64), ChainRegion::writable(response.len())];
        let request = [request];
        let source = SegmentedSource::new(&request).map_err(|_| "it has no request")?;
        match self.processor.process(&regions, &source, response) {
            Ok(CommandOutcome::Response { status, used, .. }) => Ok((status, used as usize)),
            Ok(CommandOutcome::Unusable(frame)) => Err(causes::of_unusable(frame)),
            Err(error) => Err(format!("its response could not be written: {error:?}")),
        }
    }

    /// `cause` is empty unless the refusal is the backend's.
    fn refuse(&mut self, header: &RequestHeader, frame_bytes: usize, status: StatusCode, mut cause: String) {
        if cause.is_empty() {
            cause = causes::of_refusal(header, frame_bytes, status, &self.processor.device_info().limits);
        }
        let name = causes::status_name(status);
        *self.counts.refusals.entry(name).or_default() += 1;
        match header.known_opcode() {
            Ok(opcode) => self.log.say(format_args!("refused {opcode:?} ({name}): {cause}")),
            Err(unknown) => self.log.say(format_args!("refused opcode {:#x} ({name}): {cause}", unknown.0)),
        }
    }

    fn count(&mut self, opcode: KnownOpcode, body: &[u8], payload: &[u8]) {
        let event = Le64::read_from_bytes(body).map_or(0, Le64::get);
        match opcode {
            KnownOpcode::Submit => self.counts.runs += 1,
            KnownOpcode::DestroyEvent => _ = self.seen_failed.remove(&event),
            KnownOpcode::PollEvent => {
                let Ok((state, _)) = WireEventState::read_from_prefix(payload) else { return };
                if state.known_state() == Ok(KnownEventState::Failed) && self.seen_failed.insert(event) {
                    let name = causes::status_name(StatusCode(state.error.get()));
                    *self.counts.failed_runs.entry(name).or_default() += 1;
                    let cause = self.cause_of_failure(event).unwrap_or_default();
                    self.log.say(format_args!("a run failed ({name}): {cause}"));
                }
            }
            _ => {}
        }
    }

    fn cause_of_failure(&self, event: u64) -> Option<String> {
        let record = self.processor.state().event_record(ObjectId::from_raw(event)?).ok()?;
        Some(self.backend().event_error(record.resource().ok()?).err()?.to_string())
    }
}
