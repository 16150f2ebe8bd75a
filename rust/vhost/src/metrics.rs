//! What a guest has taken, in Prometheus's text format.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use tosavk::Usage;

#[derive(Default)]
pub struct Counts {
    pub runs: u64,
    pub loads: u64,
    pub resets: u64,
    /// By the name of the status, which is never the guest's text.
    pub refusals: BTreeMap<&'static str, u64>,
    pub failed_runs: BTreeMap<&'static str, u64>,
    /// Of the backends that were closed after a loss of the device.
    pub earlier_run_time: Duration,
}

/// Each series has the socket as a label, so that one collector can read the files of many daemons.
pub fn format(socket: &Path, counts: &Counts, usage: Usage, memory_budget: u64) -> String {
    let socket = socket.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let one = |value: f64| vec![(String::new(), value)];
    let by_status = |counts: &BTreeMap<&str, u64>| -> Vec<_> {
        counts.iter().map(|(status, &count)| (format!(",status=\"{status}\""), count as f64)).collect()
    };
    let families = [
        ("memory_bytes", "Held by the guest's buffers and programs.", one(usage.memory_bytes as f64)),
        (
            "memory_peak_bytes",
            "The most that it has held, loads included.",
            one(usage.peak_memory_bytes as f64),
        ),
        ("memory_budget_bytes", "The most that it may hold.", one(memory_budget as f64)),
        (
            "device_seconds_total",
            "Time in which the device had its runs.",
            one((counts.earlier_run_time + usage.run_time).as_secs_f64()),
        ),
        ("pending_runs", "Runs that have not ended.", one(usage.pending_runs as f64)),
        ("runs_total", "Runs that were admitted.", one(counts.runs as f64)),
        ("failed_runs_total", "Runs that the guest saw fail.", by_status(&counts.failed_runs)),
        ("loads_total", "Programs that were loaded.", one(counts.loads as f64)),
        ("refusals_total", "Requests that were refused.", by_status(&counts.refusals)),
        ("resets_total", "Resets of the device.", one(counts.resets as f64)),
    ];
    let mut text = String::new();
    for (name, help, series) in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP tosavk_{name} {help}\n# TYPE tosavk_{name} {kind}\n");
        for (labels, value) in series {
            text += &format!("tosavk_{name}{{socket=\"{socket}\"{labels}}} {value}\n");
        }
    }
    text
}

/// A reader sees the old text or the new, never a part.
pub fn write(path: &Path, text: &[u8]) -> io::Result<()> {
    let staged = path.with_extension(format!("{}.part", std::process::id()));
    fs::write(&staged, text).and_then(|()| fs::rename(&staged, path)).map_err(|cause| {
        _ = fs::remove_file(&staged);
        io::Error::other(format!("cannot write {path:?}: {cause}"))
    })
}
