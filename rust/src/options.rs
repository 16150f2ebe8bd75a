//! How a backend is opened.

use std::path::PathBuf;
use std::time::Duration;

/// Gets each report of validation, from any thread, until the backend is dropped. A panic in it aborts.
pub type ValidationHandler = Box<dyn Fn(&str) + Send + Sync>;

/// Gets the kernels of a load that are ready, and their total, from any thread. Giving `false` ends the load
/// with `DeadlineExpired`. It must not call the backend, and a panic in it aborts.
pub type ProgressHandler = Box<dyn Fn(u32, u32) -> bool + Send + Sync>;

/// The options of [`Backend::open`](crate::Backend::open). Start from the default and set fields.
#[derive(Default)]
#[non_exhaustive]
pub struct Options {
    /// `"auto"` (the default), `"gpu"`, `"software"`, an index or part of a name.
    pub device: Option<String>,
    /// Lets `"auto"` take a software driver when there is no hardware.
    pub allow_software: bool,
    /// Features to leave unused, such as `"matrix,subgroups"`, or `"all"`.
    pub without: Option<String>,
    /// A folder for compiled pipelines.
    pub cache_folder: Option<PathBuf>,
    /// Turns on core, synchronization and SPIR-V validation.
    pub validation: bool,
    /// Without one, reports go to standard error.
    pub on_validation_message: Option<ValidationHandler>,
    /// Puts NaNs in unwritten memory, and guard bands between tensors.
    pub poison: bool,
    /// Keeps each submission pending until [`Backend::open_gate`](crate::Backend::open_gate).
    pub gate_submissions: bool,
    /// What callers may ask for.
    pub limits: Limits,
    /// What they may take.
    pub budget: Budget,
    /// Cuts long work a sixteenth as long, so that a run stops sooner and others wait less.
    pub short_pieces: bool,
    /// For a host of guests: each load proves that its kernels stay in bounds.
    pub untrusted: bool,
    /// One guest has the whole backend, and may send artifacts of tosavk's second format.
    pub one_guest: bool,
    /// Follows each load, and may end it.
    pub on_load_progress: Option<ProgressHandler>,
}

/// Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Buffers and programs together, with what a load takes on the way. Past it, a call gives
    /// `ResourceLimit`.
    pub memory_bytes: u64,
    /// Once its own submissions have taken this long, a run fails with `DeadlineExpired` before the next.
    pub run_time: Duration,
    /// Likewise for a load.
    pub load_time: Duration,
}

/// Zero leaves a limit at its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Live contexts.
    pub max_contexts: u32,
    /// Live buffers in one context.
    pub max_buffers_per_context: u32,
    /// Live programs in one context.
    pub max_programs_per_context: u32,
    /// Live queues in one context.
    pub max_queues_per_context: u32,
    /// Live events in one context.
    pub max_events_per_context: u32,
    /// A program's inputs and outputs together.
    pub max_bindings_per_submission: u32,
    /// One buffer.
    pub max_buffer_bytes: u64,
    /// One TOSA file. A guest refuses a device unless this fits one wire frame, less 96 bytes.
    pub max_artifact_bytes: u64,
    /// A program's operators over all blocks, constants included.
    pub max_operators: u64,
    /// The depth of COND_IF and WHILE_LOOP.
    pub max_nesting: u64,
    /// A program's distinct pipelines.
    pub max_kernels: u64,
    /// A program's dispatches.
    pub max_dispatches: u64,
    /// A program's generated GLSL.
    pub max_source_bytes: u64,
    /// A program's estimated operations, with each loop body counted once.
    pub max_work: u64,
    /// A program's constants, variables and intermediates on the device.
    pub max_memory_bytes: u64,
    /// The iterations of all WHILE_LOOPs in one run.
    pub max_loop_iterations: u64,
}
